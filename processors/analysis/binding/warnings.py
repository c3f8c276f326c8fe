"""Warnings about a request that the API answered. refusals.py has those about a 400."""

from prefixwatch.core.causes import WarningKind
from prefixwatch.core.exchange import Exchange, order
from prefixwatch.core.findings import Change, RequestWarning
from prefixwatch.core.fingerprints.records import (
    THINKING_KINDS,
    Kind,
    decode,
    head_content,
    whole_records,
)
from prefixwatch.processors.advice.fixes import CAUSE_FIXES, THEN_KEEP_THINKING, WARNING_FIXES
from prefixwatch.processors.analysis.binding.switches import any_switch
from prefixwatch.processors.analysis.binding.tracing import with_tool_named
from prefixwatch.processors.analysis.diff.alignment import DISTINCTIVE_BYTES
from prefixwatch.processors.analysis.diff.changes import SHORTENINGS, block_changes, changes_since
from prefixwatch.processors.analysis.lookup.history import History, obstacle
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.model_rules import can_read, runs_check
from prefixwatch.processors.analysis.lookup.origins import produced_history

# After these edits the old thinking can never be valid again, so it is right to strip it.
_FRESH_STARTS = {*SHORTENINGS, "agent_switched"}


def warning(kind: WarningKind, path: str | None, detail: str) -> RequestWarning:
    return RequestWarning(kind=kind, path=path, detail=detail, fix=WARNING_FIXES[kind])


def blame(
    found: RequestWarning, change: Change, request: History, links: Links
) -> Step[RequestWarning]:
    """Names an edit as the warning's cause, and gives it that edit's fix."""
    change = yield from with_tool_named(change, request, links)
    found.cause, found.first_changed = change.cause, change.path
    found.detail, found.fix = f"{change.detail}; {found.detail}", CAUSE_FIXES[change.cause]
    return found


def not_comparable(predecessor: Exchange | None, links: Links) -> Step[RequestWarning | None]:
    """For a generation that is not known to have only appended. Silence would look healthy."""
    exchange, earlier = links.exchange, predecessor
    if not earlier and (link := exchange.last_thinking_link):
        earlier = yield from links.producer(link)
    if exchange.continues_thread or not earlier or not (why := obstacle(earlier, exchange)):
        return None
    return warning("not_comparable", None, f"{why}, so an edit would go unseen").name_producer(
        earlier
    )


def inferred(
    request: History, predecessor: Exchange | None, links: Links
) -> Step[list[RequestWarning]]:
    """For a generation that did not simply append to its predecessor."""
    found = []
    if predecessor and not obstacle(predecessor, request.exchange):
        found.append((yield from _stripped(request, predecessor, links)))
        if (at := modified_text(links.histories.with_reply(predecessor), request)) is not None:
            modified = warning("thinking_modified", request.path(at), "its text was changed")
            found.append(modified.name_producer(predecessor))
    if request.thinking and runs_check(request.exchange.model) is False:
        found.append((yield from _latent(request, links)))
    return [each for each in found if each]


def owed_thinking(producer: Exchange) -> list[int]:
    """The links of the thinking in its reply that later requests should send back."""
    owed: list[int] = []
    for block in decode(whole_records(producer.reply)):
        if block.kind in THINKING_KINDS and block.extra:
            owed.append(block.extra)
        elif block.kind in (Kind.FALLBACK, Kind.COMPACTION):
            owed.clear()  # What precedes these is not meant to come back.
    return owed


def modified_text(earlier: History, request: History) -> int | None:
    """The position of the first thinking block whose text is not what `earlier` has for it."""
    before, after, positions = earlier.digests, request.digests, earlier.thinking_links
    for link, at in request.thinking_links.items():
        if (
            link in positions
            and before[there := positions[link]] != after[at]
            and earlier.blocks[there].digest != request.blocks[at].digest  # not just its role
        ):
            return at
    return None


def _stripped(request: History, predecessor: Exchange, links: Links) -> Step[RequestWarning | None]:
    owed = owed_thinking(predecessor)
    missing = {link for link in owed if link not in request.thinking_links}
    if not missing or request.exchange.recovery or any_switch(predecessor, request.exchange):
        return None
    if len(missing) == len(owed) and _may_be_a_lookalike(request, predecessor):
        return None
    earlier = yield from produced_history(request, predecessor, links)
    changes = changes_since(earlier, request) if earlier else []
    if any(change.cause in _FRESH_STARTS for change in changes):
        return None
    if (yield from links.carried_earlier(predecessor, owed)):
        return None
    path = f"messages.{request.layout.message(request.replied - 1)}"
    detail = f"the reply came back without {len(missing)} of its {len(owed)} thinking blocks"
    found = warning("thinking_stripped", path, detail).name_producer(predecessor)
    if changes:  # Sending the thinking back after this edit would only make it a mismatch.
        yield from blame(found, changes[0], request, links)
        found.fix += f" {THEN_KEEP_THINKING}"
    return found


def _may_be_a_lookalike(request: History, predecessor: Exchange) -> bool:
    """Only a few words tie the request to it, and its `tools` or `system` is another."""
    earlier = History(predecessor, reply=True)
    if head_content(earlier.tools, earlier.system) == head_content(request.tools, request.system):
        return False
    said = sum(block.size for block in earlier.blocks if block.kind not in THINKING_KINDS)
    return said < DISTINCTIVE_BYTES


def _latent(request: History, links: Links) -> Step[RequestWarning | None]:
    """Judged by the newest block, so that each edit warns once and not on every later turn."""
    model = request.exchange.model
    for at in reversed(request.thinking):
        link = request.links[at]
        producer = yield from links.producer(link)
        if not (producer and _is_own_stand_in(producer, request.exchange)):
            break
    if (
        not producer
        or not can_read(model, producer.model)
        or at < request.start(len(request.blocks))
    ):
        return None
    produced = yield from produced_history(request, producer, links)
    if not produced or not (changes := block_changes(produced, request, at)):
        return None
    detail = f"{model} does not check yet, so it will break on upgrade"
    found = RequestWarning(kind="latent_mismatch", path=request.path(at), detail=detail, fix="")
    return (yield from blame(found.name_producer(producer), changes[0], request, links))


def _is_own_stand_in(producer: Exchange, exchange: Exchange) -> bool:
    return producer.operation == "stand_in" and order(producer) == order(exchange)
