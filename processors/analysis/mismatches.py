"""Traces a verdict to the first changed place."""

from collections.abc import Collection, Iterator

from prefixwatch.core.exchange import REPORTING_BETA, Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH, Change, Mismatch
from prefixwatch.core.fingerprints import URL_SOURCE, Kind, link_id
from prefixwatch.processors.analysis.api_diagnosis import api_diagnosis
from prefixwatch.processors.analysis.binding import produced_history
from prefixwatch.processors.analysis.changes import block_changes, merge
from prefixwatch.processors.analysis.fixes import CAUSE_FIXES
from prefixwatch.processors.analysis.history import History, comparable
from prefixwatch.processors.analysis.links import Links, Step
from prefixwatch.processors.analysis.verdicts import Verdict

# Reason: its cause, and the field of an exchange that it is about.
_SWITCHES = {
    "model_binding_mismatch": ("model_switched", "model"),
    "organization_binding_mismatch": ("organization_switched", "organization"),
    "end_user_binding_mismatch": ("end_user_switched", "provider"),
}


def attribute(
    verdict: Verdict, request: History | None, failed_before: Collection[str], links: Links
) -> Step[Mismatch]:
    """`failed_before` has the paths that the API reported for the predecessor."""
    exchange = links.exchange
    # The first failing block names the incident. The first newly failing one and the last one
    # were produced later, so their producers show the edits that an old edit would hide.
    newly = next((path for path in verdict.paths if path not in failed_before), verdict.paths[0])
    paths = dict.fromkeys([verdict.paths[0], newly, verdict.paths[-1]])
    blocks = {
        path: request.thinking_at[path] for path in paths if request and path in request.thinking_at
    }
    wanted = {path: request.blocks[at].extra for path, at in blocks.items() if request}
    link = wanted.setdefault(verdict.paths[0], exchange.failing_link)
    producers = yield from links.producers({link for link in wanted.values() if link})

    views: dict[str, list[Change]] = {}
    for path, at in blocks.items():
        if request and (other := producers.get(wanted[path])):
            produced = yield from produced_history(request, other, links)
            if produced:
                views[path] = block_changes(produced, request, at)

    producer, diagnosis = producers.get(link), api_diagnosis(exchange)
    edits = merge(change for view in views.values() for change in view)
    mismatch = Mismatch(
        reason=verdict.reason,
        outcome=verdict.outcome,
        incident=f"{link_id(f'{verdict.reason} {link or exchange.key}'):016x}",
        block_path=verdict.paths[0],
        blocks=len(verdict.paths),
        cause="unexplained",
        fix="",
        changes=[edit.path for edit in edits],
        edits=edits,
        api_diagnosis=diagnosis.text,
        api_cause=diagnosis.cause,
        api_place=diagnosis.place,
    )
    if producer:
        mismatch.producer_key = producer.key
        mismatch.producer_request_id = producer.request_id
        mismatch.producer_service = producer.service
        mismatch.producer_version = producer.version
    _name_cause(mismatch, exchange, request, producer, views.get(verdict.paths[0]))
    return mismatch


def _name_cause(
    mismatch: Mismatch,
    exchange: Exchange,
    request: History | None,
    producer: Exchange | None,
    changes: list[Change] | None,
) -> None:
    """`changes` is against the first failing block's producer, or None if there is no comparing."""
    first = (
        next(edit for edit in mismatch.edits if edit.path == changes[0].path) if changes else None
    )
    mismatch.first_changed = first.path if first else None
    if mismatch.reason in _SWITCHES:
        mismatch.cause, field = _SWITCHES[mismatch.reason]
        mismatch.switched_from = getattr(producer, field, "")
        mismatch.switched_to = getattr(exchange, field)
        mismatch.detail = f"from {mismatch.switched_from or '?'} to {mismatch.switched_to or '?'}"
    elif mismatch.reason != PREFIX_MISMATCH:
        mismatch.detail = "the API gave a reason that this version does not know"
        mismatch.fix = f"Look up `{mismatch.reason}` in the Claude API's release notes."
        return
    elif first:
        mismatch.cause, mismatch.detail = first.cause, first.detail
    elif not producer:
        mismatch.cause = "producer_unseen"
    elif not (comparable(producer, exchange) and producer.intact and exchange.intact):
        mismatch.cause, mismatch.detail = "not_comparable", _obstacle(producer, exchange)
    elif request and changes is not None:
        mismatch.detail = "suspects: " + "; ".join(_suspects(request, producer))
    else:
        mismatch.cause, mismatch.detail = "producer_unseen", "a turn of its thread was not seen"
    mismatch.fix = CAUSE_FIXES[mismatch.cause]
    if mismatch.cause == "unexplained":
        mismatch.fix = f"Check the {mismatch.detail}. {mismatch.fix}"
    elif mismatch.api_cause and mismatch.cause in ("producer_unseen", "not_comparable"):
        advice = CAUSE_FIXES[mismatch.api_cause]
        mismatch.fix = f"The API points to {mismatch.api_cause}. {advice} {mismatch.fix}"


def _obstacle(producer: Exchange, exchange: Exchange) -> str:
    if producer.format != exchange.format:
        return f"fingerprint formats {producer.format} and {exchange.format}"
    if producer.key_id != exchange.key_id:
        return "the two requests were fingerprinted with different keys"
    return "the fingerprints were truncated on the way"


def _suspects(request: History, producer: Exchange) -> Iterator[str]:
    """What can change the prefix while the request's body stays the same."""
    if urls := [item.path for item in request.items if item.block.flags & URL_SOURCE]:
        yield f"URL sources whose bytes may have changed ({', '.join(urls[:5])})"
    if any(tool.kind == Kind.UNPINNED_MCP_TOOLSET for tool in request.tools):
        yield "unpinned MCP tools"
    if betas := (set(producer.betas) ^ set(request.exchange.betas)) - {REPORTING_BETA}:
        yield f"changed betas, which may add a server tool ({', '.join(sorted(betas))})"
    if request.compactions:
        yield "a compaction block that does not replace exactly the summarized messages"
    yield "a gateway downstream"
