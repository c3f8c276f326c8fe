"""Our own run of the prefix check, for where the API says nothing or names one block only."""

from itertools import accumulate, pairwise

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.fingerprints import (
    bound_content,
    digest63,
    head_content,
)
from prefixwatch.processors.analysis.chain_changes import separator_removed
from prefixwatch.processors.analysis.changes import content_changes
from prefixwatch.processors.analysis.head_changes import tool_changes
from prefixwatch.processors.analysis.history import History, comparable
from prefixwatch.processors.analysis.links import Links, Step
from prefixwatch.processors.analysis.origins import Origin, origin_of, preceding_thinking


def produced_history(request: History, producer: Exchange, links: Links) -> Step[History | None]:
    """A whole producer, ready to compare. None if its fingerprints cannot be compared."""
    if not (producer.intact and comparable(producer, request.exchange)):
        return None
    hints = [request.blocks[at].extra for at in request.thinking if producer.continues_thread]
    whole = yield from links.unthreaded(producer, hints)
    return History(whole, reply=True) if whole else None


def failing_blocks(request: History, links: Links) -> Step[list[int]]:
    """Positions of the thinking blocks that fingerprints show to fail the check.

    It reads only outlines of the producers, so the work grows with the length of the conversation
    and not with its square.
    """
    blocks, first = request.blocks, request.start(len(request.blocks))
    positions = [at for at in request.thinking if at >= first]
    producers = yield from links.producers([blocks[at].extra for at in positions], outline=True)
    origins = {
        at: origin
        for at in positions
        if (origin := origin_of(request.exchange, producers.get(blocks[at].extra), blocks[at]))
    }
    edited = (yield from _edited(request, origins, links)) | _loaded_tool_edited(request, origins)
    preceding = yield from preceding_thinking(origins, links)
    failing: list[int] = []
    last_sent = last_passed = 0
    for at in positions:
        if (origin := origins.get(at)) and (
            at in edited
            or failing[-1:] == [at - 1]  # adjacent blocks stand or fall together
            or separator_removed(origin.reply, len(origin.reply) - 1, blocks, at)
            or (
                last_passed and at in preceding and not preceding[at].allows(last_sent, last_passed)
            )
        ):
            failing.append(at)
        else:
            last_passed = blocks[at].extra
        last_sent = blocks[at].extra
    return failing


def _edited(request: History, origins: dict[int, Origin], links: Links) -> Step[set[int]]:
    """The blocks that have other content before them than their producer had."""
    head = head_content(request.tools, request.system)
    runs = [bound_content(request.blocks[a:b]) for a, b in pairwise([0, *origins])]
    content, ends = head + b"".join(runs), list(accumulate(map(len, runs), initial=len(head)))
    edited: set[int] = set()
    vouched: set[int] = set()
    for (at, (producer, reply)), end in reversed(list(zip(origins.items(), ends[1:], strict=True))):
        own = bound_content(reply)
        prompt = content[: end - len(own)]
        if content[len(prompt) : end] == own and digest63(prompt) == producer.bound_digest:
            continue
        # Threads and compaction rightly change what is sent, so the digest says nothing and we
        # compare in full. A thread's turn that passes vouches for the turn that it continued.
        differs = vouched.isdisjoint(producer.reply_links)
        if differs and (producer.continues_thread or request.compactions):
            differs = yield from _differs_in_full(request, at, links)
        if differs:
            edited.add(at)
        elif producer.continues_thread:
            vouched.add(producer.previous_link)
    return edited


def _differs_in_full(request: History, at: int, links: Links) -> Step[bool]:
    link = request.blocks[at].extra
    producer = (yield from links.producers([link])).get(link)
    produced = producer and (yield from produced_history(request, producer, links))
    if not produced or (end := produced.position_of(link)) is None:
        return False
    return bool(content_changes(produced, end, request, at))


def _loaded_tool_edited(request: History, origins: dict[int, Origin]) -> set[int]:
    """The blocks that follow a reference to a deferred tool which has changed since."""
    loaded = request.loaded_tools(len(request.blocks))
    if not loaded:
        return set()
    declared = {o.producer.tools: History(o.producer) for o in origins.values() if o.producer.tools}
    suspect = {tools for tools, old in declared.items() if any(tool_changes(old, request, loaded))}
    return {
        at
        for at, (producer, _) in origins.items()
        if producer.tools in suspect
        and any(tool_changes(declared[producer.tools], request, request.loaded_tools(at)))
    }
