"""Explains each 400 that the history caused, other than a prefix mismatch."""

from collections.abc import Iterator

from prefixwatch.core.causes import PRODUCER_UNSEEN, UNEXPLAINED
from prefixwatch.core.exchange import REPORTING_BETA, Exchange
from prefixwatch.core.findings import Change, RequestWarning
from prefixwatch.core.fingerprints.paths import find_thinking
from prefixwatch.core.providers import FOUNDRY
from prefixwatch.processors.advice import fixes
from prefixwatch.processors.analysis.binding.switches import any_switch
from prefixwatch.processors.analysis.binding.warnings import (
    blame,
    modified_text,
    owed_thinking,
    warning,
)
from prefixwatch.processors.analysis.diff.changes import (
    block_changes,
    changes_since,
    content_changes,
    merge,
    path_order,
)
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.origins import produced_history

_REJECTED = "the API rejected the request"
# An edit can part a call from its result, or leave a message empty. It cannot cause the rest.
_MAY_FOLLOW_AN_EDIT = ("tool_result_missing", "tool_use_missing", "empty_content")


def refusal(
    request: History | None, predecessor: Exchange | None, links: Links
) -> Step[RequestWarning | None]:
    """`request` is None where the exchange's fingerprints cannot be read."""
    exchange = links.exchange
    kind, path = exchange.error_kind, exchange.error_path or None
    if kind == "beta_missing":
        return _beta_missing(exchange)
    if kind == "thinking_expected":
        detail = f"{_REJECTED}, since a tool call came back without the thinking before it"
        return warning("thinking_stripped", path, detail).name_producer(predecessor)
    if kind in ("signature_corrupted", "thinking_modified"):
        at = find_thinking(request.blocks, exchange.error_path) if request else None
        link = request.links[at] if request and at is not None else exchange.failing_link
        path = request.path(at) if request and at is not None else path
        producer = yield from links.producer(link)
        if kind == "thinking_modified":
            return (yield from _modified(path, request, producer or predecessor, links))
        return (yield from _invalid_signature(path, request, producer, links))
    if kind not in fixes.REJECTION_FIXES:
        return None
    fix = fixes.REJECTION_FIXES[kind]
    found = RequestWarning(
        kind="request_rejected", path=path, detail=_REJECTED, fix=fix, cause=kind
    )
    if request and predecessor and kind in _MAY_FOLLOW_AN_EDIT:
        earlier = yield from produced_history(request, predecessor, links)
        changes = changes_since(earlier, request) if earlier else []
        if change := next((c for c in changes if c.path.startswith("messages")), None):
            found.first_changed = change.path
            found.detail += f" after an edit ({change.cause}: {change.detail})"
    return found.name_producer(predecessor)


def _beta_missing(exchange: Exchange) -> RequestWarning:
    detail = _REJECTED if exchange.status == 400 else "the API would reject the request"
    found = warning("beta_missing", None, detail)
    if exchange.provider == FOUNDRY:
        found.fix = fixes.BETA_UNAVAILABLE
    elif REPORTING_BETA in exchange.betas:
        found.detail += " as if the beta were missing, though it was sent"
        found.fix = fixes.BETA_FILTERED
    return found


def _invalid_signature(
    path: str | None, request: History | None, producer: Exchange | None, links: Links
) -> Step[RequestWarning]:
    """A block is linked by its signature, so if it has a producer, its signature is intact."""
    if producer and producer.operation != "stand_in":
        switch = any_switch(producer, links.exchange)
        cause, moved = switch or (UNEXPLAINED, "on, perhaps by a gateway, to another platform")
        return RequestWarning(
            kind="request_rejected",
            path=path,
            detail=f"the API refused a signature that is intact, after it moved {moved}",
            fix=fixes.SIGNATURE_FROM_ELSEWHERE,
            cause=cause,
        ).name_producer(producer)
    at = request.thinking_at(path) if request and path else None
    author = None
    if request and at is not None:
        author = yield from links.author(request, request.layout.message(at))
    if author and owed_thinking(author):
        detail = f"{_REJECTED}, and the signature is not the one that this reply came with"
        return warning("signature_corrupted", path, detail).name_producer(author)
    found = warning("signature_corrupted", path, f"{_REJECTED}, and no reply had this signature")
    found.cause, found.fix = PRODUCER_UNSEEN, fixes.SIGNATURE_OF_UNKNOWN_ORIGIN
    return found


def _modified(
    path: str | None, request: History | None, producer: Exchange | None, links: Links
) -> Step[RequestWarning]:
    """The API blames the thinking for any change to the reply that holds it."""
    found = warning("thinking_modified", path, _REJECTED).name_producer(producer)
    produced = request and producer and (yield from produced_history(request, producer, links))
    if not request or not produced:
        found.fix = f"{fixes.CAUSE_FIXES['reply_rewritten']} {found.fix}"
        return found
    if (at := modified_text(produced, request)) is not None:
        found.path, found.detail = request.path(at), f"{_REJECTED}, since its text was changed"
        return found
    if change := next(_changes_to_reply(produced, request), None):
        return (yield from blame(found, change, request, links))
    found.cause, found.fix = UNEXPLAINED, fixes.CAUSE_FIXES[UNEXPLAINED]
    return found


def _changes_to_reply(produced: History, request: History) -> Iterator[Change]:
    """Changes within the reply come first, since those are what this 400 is about."""
    owed = owed_thinking(produced.exchange)
    kept = [at for link in owed if (at := request.position_of(link)) is not None]
    if not kept:
        return
    message = request.layout.message(min(kept))
    views = [change for at in kept for change in block_changes(produced, request, at)]
    end = request.layout.span(request.layout.message(max(kept))).stop
    changes = merge([*views, *content_changes(produced, len(produced.blocks), request, end)])
    start = path_order(f"messages.{message}")
    yield from (change for change in changes if path_order(change.path) >= start)
    if len(kept) < len(owed):
        detail = f"{len(owed) - len(kept)} of its {len(owed)} thinking blocks are gone"
        yield Change(f"messages.{message}", "reply_rewritten", detail)
    yield from changes
