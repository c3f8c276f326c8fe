"""Finds edits where no signature tells which reply came back: a mock's has none, or the same one.

A test's calls are few, so a request can be tried against every reply that looks like the one it
carries. It passes if it continues any of them, which is why forks and lookalikes raise no alarm.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH, Change, Mismatch
from prefixwatch.core.fingerprints.records import (
    ASSISTANT,
    RECORD_CHARS,
    ROLE,
    THINKING_KINDS,
    TOOL_CALL_KINDS,
    USER,
    Block,
    Kind,
    bound_content,
    decode,
    digest63,
    head_content,
)
from prefixwatch.processors.advice.fixes import CAUSE_FIXES
from prefixwatch.processors.analysis.diff.alignment import DISTINCTIVE_BYTES
from prefixwatch.processors.analysis.diff.changes import content_changes
from prefixwatch.processors.analysis.lookup.history import History

MAX_COMPARED = 50
"""Of the latest lookalikes, to find the one that an edited request is nearest to."""


class Replies:
    """The replies so far, by what they look like. Reused ids must have been set to 0."""

    def __init__(self) -> None:
        self._producers: dict[int, list[Exchange]] = defaultdict(list)

    def add(self, exchange: Exchange) -> None:
        if exchange.reply:
            self._producers[_look(decode(exchange.reply))].append(exchange)

    def check(self, exchange: Exchange) -> Mismatch | None:
        """By the newest reply that it carries: that one's request answered for the older ones."""
        if exchange.operation != "generate" or exchange.continues_thread:
            return None
        request = History(exchange)
        for start, blocks in _assistant_turns(request):
            look = _look(blocks)
            if look not in self._producers:
                continue
            if any(block.kind in THINKING_KINDS and block.extra for block in blocks):
                return None  # its signature is its own, so the analysis has judged it
            return self._compare(request, start, blocks, self._producers[look])
        return None

    def _compare(
        self, request: History, start: int, reply: list[Block], producers: list[Exchange]
    ) -> Mismatch | None:
        prompt = head_content(request.tools, request.system) + bound_content(
            request.blocks.between(0, start)
        )
        digest = digest63(prompt)
        if any(x.bound_digest == digest or x.continues_thread for x in producers):
            return None
        # The server's own summary, at the head of a reply, stands for all the messages before it.
        end = start + (reply[0].kind == Kind.COMPACTION)
        views = [
            (content_changes(old, _reply_start(old) + end - start, request, end), x)
            for x in reversed(producers[-MAX_COMPARED:])
            if _is_related(request, start, reply, old := History(x, reply=True))
        ]
        changes, producer = min(views, key=lambda view: len(view[0]), default=([], None))
        return _mismatch(request.path(start), changes, producer) if producer and changes else None


def _assistant_turns(request: History) -> Iterator[tuple[int, list[Block]]]:
    """Newest first, with where each starts, back to the last compaction."""
    places = range(request.start(len(request.blocks)), len(request.blocks))
    turns = [list(run) for _, run in groupby(places, request.layout.message)]
    for turn in reversed(turns):
        if request.item(turn[0]).role == ASSISTANT:
            yield turn[0], [request.blocks[at] for at in turn]


def _reply_start(produced: History) -> int:
    return len(produced.exchange.messages) // RECORD_CHARS


def _look(reply: list[Block]) -> int:
    """Its first signature, else its first tool call, else its content."""
    for kinds in (THINKING_KINDS, TOOL_CALL_KINDS):
        if link := next((block.extra for block in reply if block.kind in kinds and block.extra), 0):
            return link
    # A reply that comes back without its thinking is bound to nothing, so it must not match.
    thinks = any(block.kind in THINKING_KINDS for block in reply)
    return digest63(bytes([thinks]) + bound_content(reply))


def _is_related(request: History, start: int, reply: list[Block], produced: History) -> bool:
    """A test may write "OK" into a history itself, so a few words need more to go on."""
    linked = any(block.kind in THINKING_KINDS | TOOL_CALL_KINDS for block in reply)
    if linked or sum(block.size for block in reply) >= DISTINCTIVE_BYTES:
        return True
    # `extra` leaves out digits, so a message with a clock in it is still known.
    asked = {block.extra for block in produced.blocks if block.flags & ROLE == USER}
    return any(block.extra in asked for block in request.blocks.between(0, start))


def _mismatch(path: str, changes: list[Change], producer: Exchange) -> Mismatch:
    first = changes[0]
    return Mismatch(
        reason=PREFIX_MISMATCH,
        outcome="unreported",
        incident=f"{digest63(f'{first.cause} {first.path}'.encode()):016x}",
        block_path=f"{path} (had the reply been signed as a real one is)",
        blocks=1,
        cause=first.cause,
        fix=CAUSE_FIXES[first.cause],
        detail=first.detail,
        first_changed=first.path,
        changes=[change.path for change in changes],
        edits=changes,
        producer_key=producer.key,
        producer_call_site=producer.call_site,
    )
