"""Where each thinking block came from: its producer, and the thinking that it followed."""

from functools import lru_cache

from msgspec import Struct

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.fingerprints.columns import Blocks
from prefixwatch.core.fingerprints.records import (
    IGNORED,
    RECORD_CHARS,
    THINKING_KINDS,
    Block,
    bound_content,
    decode,
    summary_link,
)
from prefixwatch.processors.analysis.lookup.history import History, as_replayed, comparable
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.model_rules import can_read, runs_check


class Reply(Struct, frozen=True, gc=False):
    """A reply, up to and including the thinking block in question."""

    blocks: Blocks
    content: bytes
    """What binding compares of it."""
    earlier_thinking: int | None
    """The link of the last thinking before that block."""


class Origin(Struct, gc=False):
    producer: Exchange
    reply: Reply


class Preceding(Struct, gc=False):
    """The thinking that a block was produced after: the last one sent, and the last not dropped."""

    sent: int
    kept: int

    def allows(self, last_sent: int, last_passed: int) -> bool:
        return last_sent == self.sent or last_passed == self.kept


def produced_history(request: History, producer: Exchange, links: Links) -> Step[History | None]:
    """A whole producer, ready to compare. None if its fingerprints cannot be compared."""
    if not (producer.intact and comparable(producer, request.exchange)):
        return None
    hints = request.thinking_links if producer.continues_thread else {}
    whole = yield from links.unthreaded(producer, hints)
    return links.histories.with_reply(whole) if whole else None


def summarized(request: History, links: Links) -> Step[list[int]]:
    """The content that the last compaction block replaces. Empty unless it was made on demand."""
    link = summary_link(request.blocks[request.compactions[-1]])
    producer = yield from links.producer(link)
    produced = (yield from produced_history(request, producer, links)) if producer else None
    if not produced or not produced.compactions:
        return []
    end = produced.compactions[-1]
    return produced.content(produced.start(end), end)


def origin_of(request: Exchange, producer: Exchange | None, link: int) -> Origin | None:
    """None if the API would not check this block, or we cannot."""
    if not (
        producer
        and comparable(producer, request)
        and _is_checked(request, producer)
        and len(producer.reply) % RECORD_CHARS == len(producer.tools) % RECORD_CHARS == 0
    ):
        return None
    reply = _reply_through(producer.reply, link)
    return Origin(producer, reply) if reply else None


@lru_cache(maxsize=4096)
def _reply_through(packed: str, link: int) -> Reply | None:
    """Every later request of the conversation asks the same."""
    reply = Blocks.of(packed)
    end = next((at for at, block in enumerate(reply) if block.extra == link), None)
    if end is None:
        return None
    replayed = as_replayed(reply.between(0, end + 1))
    blocks = list(replayed)
    return Reply(replayed, bound_content(blocks), _last_thinking(blocks[:-1]))


def _last_thinking(blocks: list[Block]) -> int | None:
    thinking = (b for b in reversed(blocks) if b.kind in THINKING_KINDS and not b.flags & IGNORED)
    return next((block.extra for block in thinking), None)


def _is_checked(request: Exchange, producer: Exchange) -> bool:
    if request.error_kind == "binding":  # The check has run, even if no rule names these models.
        return runs_check(producer.model) is not False
    both = runs_check(request.model) and runs_check(producer.model)
    return bool(both) and can_read(request.model, producer.model)


def preceding_thinking(origins: dict[int, Origin], links: Links) -> Step[dict[int, Preceding]]:
    """What each block followed. A block is left out if the thread's turn before it is unseen."""
    if threaded := {
        o.producer.previous_link for o in origins.values() if o.producer.continues_thread
    }:
        yield from links.producers(threaded, outline=True)  # one fetch for all the walks below
    found = {}
    for at, origin in origins.items():
        if preceding := (yield from _preceding(origin, links)):
            found[at] = preceding
    return found


def _preceding(origin: Origin, links: Links) -> Step[Preceding | None]:
    turn, own, seen = origin.producer, origin.reply.earlier_thinking, set()
    while own is None:
        if turn.last_thinking_link or not turn.continues_thread:
            return Preceding(turn.last_thinking_link, turn.last_kept_link)
        link = turn.previous_link
        earlier = yield from links.producer(link, outline=True)
        if not earlier or link in seen or len(earlier.reply) % RECORD_CHARS:
            return None
        seen.add(link)
        turn, own = earlier, _last_thinking(decode(earlier.reply))
    return Preceding(own, own)
