"""Finds the thinking blocks whose preceding content has changed since they were produced."""

from itertools import accumulate

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.records import (
    BOUND_BYTES,
    bound_content,
    head_content,
    prefix_digests,
)
from prefixwatch.processors.analysis.diff.changes import content_changes, path_order
from prefixwatch.processors.analysis.diff.head_changes import tool_changes
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.origins import Origin, produced_history

_MOST_ONE_BY_ONE = 8


def edited_blocks(request: History, origins: dict[int, Origin], links: Links) -> Step[set[int]]:
    """The positions, among those in `origins`, of the blocks that follow an edit."""
    edited = set(origins) - _same_digest(request, origins)
    # Threads and compaction change what is sent without being edits, and two versions of the hook
    # may disagree about a billing line. A digest that differs then proves nothing, so the two
    # histories must be compared block by block.
    undecided = {
        at: origins[at]
        for at in sorted(edited)
        if request.compactions
        or origins[at].producer.continues_thread
        or origins[at].producer.billing_line != request.exchange.billing_line
    }
    while undecided:
        decided = yield from _compare_newest(request, undecided, links)
        if len(decided) == 1 and len(undecided) > _MOST_ONE_BY_ONE:
            decided |= yield from _bisect(request, sorted(undecided)[:-1], links)
        for at, differs in decided.items():
            del undecided[at]
            if not differs:
                edited.remove(at)
    return edited | _loaded_tool_edited(request, origins)


def _same_digest(history: History, origins: dict[int, Origin]) -> set[int]:
    """The positions at which the history is just what the producer's was."""
    head = head_content(history.tools, history.system)
    content, counts = head + bound_content(history.blocks), [0, *accumulate(history.bound)]
    prompt_ends = {}
    for at, origin in origins.items():
        own, end = origin.reply.content, len(head) + counts[at] * BOUND_BYTES
        if content.endswith(own, 0, end):
            prompt_ends[at] = end - len(own)
    digests = prefix_digests(content, prompt_ends.values())
    return {
        at for at, end in prompt_ends.items() if digests[end] == origins[at].producer.bound_digest
    }


def _compare_newest(
    request: History, origins: dict[int, Origin], links: Links
) -> Step[dict[int, bool]]:
    """Whether the last block is edited, and the same of each block that shares its history.

    One comparison serves them all, or a long kept tail would take quadratic time.
    """
    newest = max(origins)
    if not (compared := (yield from _compare(request, newest, links))):
        return {newest: False}
    producer, produced, changes = compared
    if not changes:
        first = None
    elif changes[0].path.startswith("tools") and request.loaded_tools(newest):
        return {newest: True}  # a deferred tool may not count for older blocks
    else:
        first = path_order(changes[0].path)

    turns = (yield from links.thread(producer, request.thinking_links)) or []
    in_thread = {turn.key for turn in [*turns, producer]}
    there = {at: produced.thinking_links.get(request.links[at], -1) for at in origins}
    older = {there[at]: origin for at, origin in origins.items() if there[at] >= 0}
    same = _same_digest(produced, older)
    return {
        at: first is not None and first <= path_order(request.path(at))
        for at, origin in origins.items()
        if there[at] in same or origin.producer.key in in_thread
    } | {newest: bool(changes)}


def _bisect(request: History, positions: list[int], links: Links) -> Step[dict[int, bool]]:
    """For a history that changes on every turn, where no two blocks share a comparison.

    Comparing each would take quadratic time. So this finds the first edited block by halving, and
    takes the later ones to be edited too.
    """
    low, high = 0, len(positions)
    while low < high:
        middle = (low + high) // 2
        compared = yield from _compare(request, positions[middle], links)
        low, high = (low, middle) if compared and compared[-1] else (middle + 1, high)
    return {at: index >= low for index, at in enumerate(positions)}


def _compare(
    request: History, at: int, links: Links
) -> Step[tuple[Exchange, History, list[Change]] | None]:
    """A block's producer, that producer's whole history, and what has changed before the block."""
    link = request.links[at]
    producer = yield from links.producer(link)
    produced = producer and (yield from produced_history(request, producer, links))
    if not producer or not produced or (end := produced.position_of(link)) is None:
        return None
    return producer, produced, content_changes(produced, end, request, at)


def _loaded_tool_edited(request: History, origins: dict[int, Origin]) -> set[int]:
    """The blocks that follow a reference to a deferred tool which has changed since."""
    loaded = request.loaded_tools(len(request.blocks))
    if not loaded:
        return set()
    producers = {o.producer.tools: o.producer for o in origins.values() if o.producer.tools}
    declared = {tools: History(producer) for tools, producer in producers.items()}
    suspect = {tools for tools, old in declared.items() if any(tool_changes(old, request, loaded))}
    return {
        at
        for at, origin in origins.items()
        if origin.producer.tools in suspect
        and any(tool_changes(declared[origin.producer.tools], request, request.loaded_tools(at)))
    }
