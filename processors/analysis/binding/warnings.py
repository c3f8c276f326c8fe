"""Warnings: what is wrong with a request but is not a mismatch."""

from collections.abc import Iterator

from prefixwatch.core.causes import WarningKind
from prefixwatch.core.exchange import Exchange, order
from prefixwatch.core.findings import RequestWarning
from prefixwatch.core.fingerprints.records import (
    ASSISTANT,
    ROLE,
    THINKING_KINDS,
    Kind,
    decode,
    head_content,
)
from prefixwatch.processors.advice.fixes import CAUSE_FIXES, WARNING_FIXES
from prefixwatch.processors.analysis.diff.alignment import DISTINCTIVE_BYTES
from prefixwatch.processors.analysis.diff.changes import block_changes
from prefixwatch.processors.analysis.lookup.history import History, comparable
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.model_rules import can_read, runs_check
from prefixwatch.processors.analysis.lookup.origins import produced_history


def refused(exchange: Exchange) -> list[RequestWarning]:
    """The fault that a 400 names, or would have named, if it is one of ours."""
    kind = exchange.error_kind
    if kind != "signature_corrupted" and kind != "thinking_modified" and kind != "beta_missing":
        return []
    detail = f"the API {'rejected' if exchange.status == 400 else 'would reject'} the request"
    return [_warning(kind, exchange.error_path or None, detail)]


def inferred(
    request: History, predecessor: Exchange | None, links: Links
) -> Step[list[RequestWarning]]:
    """For a generation that did not simply append to its predecessor."""
    found = []
    if predecessor and predecessor.intact:
        found += yield from _stripped(request, predecessor, links)
        found += _modified(request, predecessor, links)
    if request.thinking and runs_check(request.exchange.model) is False:
        found += yield from _latent(request, links)
    return found


def _stripped(request: History, predecessor: Exchange, links: Links) -> Step[list[RequestWarning]]:
    owed: list[int] = []
    for block in decode(predecessor.reply):
        if block.kind in THINKING_KINDS and block.extra:
            owed.append(block.extra)
        elif block.kind in (Kind.FALLBACK, Kind.COMPACTION):
            owed.clear()  # what precedes these is not meant to come back
    missing = {link for link in owed if link not in request.thinking_links}
    if not missing or request.exchange.recovery:
        return []
    if len(missing) == len(owed) and _may_be_a_lookalike(request, predecessor):
        return []
    if (yield from links.carried_earlier(predecessor, owed)):
        return []
    message = request.layout.message(request.blocks.flagged(ROLE, ASSISTANT).rindex(1))
    detail = f"the reply came back without {len(missing)} of its {len(owed)} thinking blocks"
    return [_warning("thinking_stripped", f"messages.{message}", detail)]


def _may_be_a_lookalike(request: History, predecessor: Exchange) -> bool:
    """Only a few words tie the request to it, and its model, `tools` or `system` is another."""
    earlier = History(predecessor, reply=True)
    heads = {(x.exchange.model, head_content(x.tools, x.system)) for x in (earlier, request)}
    if len(heads) == 1:
        return False
    said = sum(block.size for block in earlier.blocks if block.kind not in THINKING_KINDS)
    return said < DISTINCTIVE_BYTES


def _modified(request: History, predecessor: Exchange, links: Links) -> Iterator[RequestWarning]:
    if not comparable(predecessor, request.exchange):
        return
    earlier = links.history_with_reply(predecessor)
    before, after = earlier.digests, request.digests
    for at in request.thinking:
        there = earlier.thinking_links.get(request.links[at])
        if (
            there is not None
            and before[there] != after[at]
            and earlier.blocks[there].digest != request.blocks[at].digest  # not just its role
        ):
            yield _warning("thinking_modified", request.path(at), "its text was changed")
            return


def _latent(request: History, links: Links) -> Step[list[RequestWarning]]:
    """Judged by the newest block, so that each edit warns once and not on every later turn."""
    model = request.exchange.model
    for at in reversed(request.thinking):
        link = request.links[at]
        producer = (yield from links.producers([link])).get(link)
        if not (producer and _is_own_stand_in(producer, request.exchange)):
            break
    if (
        not producer
        or not can_read(model, producer.model)
        or at < request.start(len(request.blocks))
    ):
        return []
    produced = yield from produced_history(request, producer, links)
    changes = block_changes(produced, request, at) if produced else []
    return [
        RequestWarning(
            kind="latent_mismatch",
            path=request.path(at),
            detail=f"{change.detail}; {model} does not check yet, so it will break on upgrade",
            fix=CAUSE_FIXES[change.cause],
            cause=change.cause,
            first_changed=change.path,
        )
        for change in changes[:1]
    ]


def _is_own_stand_in(producer: Exchange, exchange: Exchange) -> bool:
    return producer.operation == "stand_in" and order(producer) == order(exchange)


def _warning(kind: WarningKind, path: str | None, detail: str) -> RequestWarning:
    return RequestWarning(kind=kind, path=path, detail=detail, fix=WARNING_FIXES[kind])
