"""Turns a verdict into a mismatch: its incident, cause and fix."""

from collections.abc import Iterator

from prefixwatch.core.causes import NOT_COMPARABLE, PRODUCER_UNSEEN, UNEXPLAINED, Cause
from prefixwatch.core.exchange import REPORTING_BETA, Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH, Mismatch
from prefixwatch.core.fingerprints.columns import positions
from prefixwatch.core.fingerprints.records import URL_SOURCE, Kind, link_id
from prefixwatch.processors.advice.fixes import CAUSE_FIXES
from prefixwatch.processors.analysis.binding.api_diagnosis import api_diagnosis
from prefixwatch.processors.analysis.binding.switches import SWITCHES
from prefixwatch.processors.analysis.binding.tracing import Trace, trace
from prefixwatch.processors.analysis.binding.verdicts import Verdict
from prefixwatch.processors.analysis.lookup.history import History, obstacle
from prefixwatch.processors.analysis.lookup.links import Links, Step


def attribute(
    verdict: Verdict, request: History | None, appends: bool, links: Links
) -> Step[Mismatch]:
    exchange = links.exchange
    traced = yield from trace(verdict, request, appends, links)
    producer, diagnosis = traced.producer, api_diagnosis(exchange)
    cause, detail = _cause(traced, exchange, request)
    mismatch = Mismatch(
        reason=verdict.reason,
        outcome=verdict.outcome,
        incident=f"{link_id(f'{verdict.reason} {traced.link or exchange.key}'):016x}",
        block_path=verdict.paths[0],
        blocks=len(verdict.paths),
        cause=cause,
        fix=_fix(cause, detail, diagnosis.cause),
        detail=detail,
        first_changed=traced.first.path if traced.first else None,
        changes=[edit.path for edit in traced.edits],
        edits=traced.edits,
        api_diagnosis=diagnosis.text,
        api_cause=diagnosis.cause or "",
        api_place=diagnosis.path,
        recovery=exchange.recovery,
    )
    mismatch.name_producer(producer)
    if verdict.reason != PREFIX_MISMATCH:
        _name_other_reason(mismatch, exchange, producer)
    return mismatch


def _cause(traced: Trace, exchange: Exchange, request: History | None) -> tuple[Cause, str]:
    """The cause of a prefix mismatch, and its detail."""
    producer = traced.producer
    if traced.first:
        return traced.first.cause, traced.first.detail
    if not producer:
        return PRODUCER_UNSEEN, ""
    if detail := obstacle(producer, exchange):
        return NOT_COMPARABLE, detail
    if request and traced.compared:
        return UNEXPLAINED, "suspects: " + "; ".join(_suspects(request, producer))
    return PRODUCER_UNSEEN, "a turn of its thread was not seen"


def _fix(cause: Cause, detail: str, api_cause: Cause | None) -> str:
    if cause == UNEXPLAINED:
        return f"Check the {detail}. {CAUSE_FIXES[cause]}"
    if api_cause and cause in (PRODUCER_UNSEEN, NOT_COMPARABLE):
        return f"The API points to {api_cause}. {CAUSE_FIXES[api_cause]} {CAUSE_FIXES[cause]}"
    return CAUSE_FIXES[cause]


def _name_other_reason(mismatch: Mismatch, exchange: Exchange, producer: Exchange | None) -> None:
    """The API reports a switch in place of an edit, so any edit that we found stays listed."""
    if mismatch.reason not in SWITCHES:
        mismatch.cause = UNEXPLAINED
        mismatch.detail = "the API gave a reason that this version does not know"
        mismatch.fix = f"Look up `{mismatch.reason}` in the Claude API's release notes."
        return
    mismatch.cause, field = SWITCHES[mismatch.reason]
    mismatch.switched_from = getattr(producer, field, "")
    mismatch.switched_to = getattr(exchange, field)
    mismatch.detail = f"from {mismatch.switched_from or '?'} to {mismatch.switched_to or '?'}"
    mismatch.fix = CAUSE_FIXES[mismatch.cause]


def _suspects(request: History, producer: Exchange) -> Iterator[str]:
    """What can change the prefix while the request's body stays the same."""
    if urls := positions(request.blocks.flagged(URL_SOURCE, URL_SOURCE)):
        yield f"URL sources whose bytes may have changed ({', '.join(map(request.path, urls[:5]))})"
    if Kind.UNPINNED_MCP_TOOLSET in request.tools.kinds:
        yield "unpinned MCP tools"
    if betas := (set(producer.betas) ^ set(request.exchange.betas)) - {REPORTING_BETA}:
        yield f"changed betas, which may add a server tool ({', '.join(sorted(betas))})"
    if request.compactions:
        yield "a compaction block that does not replace exactly the summarized messages"
    yield "a gateway downstream"
