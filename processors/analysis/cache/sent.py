"""A request as the replay needs it: a key for each prefix, its breakpoints, and what it paid."""

from array import array
from binascii import a2b_base64
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, compress, count, repeat
from math import inf
from operator import add, xor
from typing import Literal, NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.fingerprints.columns import Blocks, both, positions
from prefixwatch.core.fingerprints.paths import Layout, block_path
from prefixwatch.core.fingerprints.records import (
    ASSISTANT,
    BREAKPOINT,
    IGNORED,
    ONE_HOUR,
    PLAIN_STRING,
    RECORD,
    RECORD_CHARS,
    ROLE,
    THINKING_KINDS,
    USER,
    Kind,
)
from prefixwatch.core.models import forgets_thinking, minimum_cached_tokens
from prefixwatch.core.providers import ANTHROPIC
from prefixwatch.processors.analysis.cache.causes import (
    FASTEST_RESPONSE_SECONDS,
    FIVE_MINUTES,
    HOUR,
    LOOKBACK,
)
from prefixwatch.processors.analysis.cache.misses import had_one_pass
from prefixwatch.processors.analysis.cache.prompts import RUNS
from prefixwatch.processors.analysis.cache.weights import Scale, has_media
from prefixwatch.processors.prices.passes import price_class, price_day, refused_outright, top_level
from prefixwatch.processors.prices.price_file import real_model
from prefixwatch.processors.prices.rates import USUAL_RATES, rates_for

# The markup around a block's own bytes.
_BLOCK_BYTES = 24
_BEFORE_MESSAGES = ("speed=", "citations=")
_NOT_DEFERRED = frozenset(range(256)) - {Kind.DEFERRED_TOOL}
_TAKES_NO_BREAKPOINT = {*THINKING_KINDS, Kind.MESSAGE_FIELDS}


class Spot(NamedTuple):
    """A block that code can point to in each of its requests."""

    section: Literal["tools", "system", "messages"]
    block: int
    """Counted from the section's start. In `tools` it is -1, for the last tool."""


def replayable(exchanges: Iterable[Exchange]) -> Iterator["Sent"]:
    for exchange in filter(_is_one_whole_pass, exchanges):
        with suppress(ValueError):  # Its fingerprints were damaged on the way.
            if (sent := Sent(exchange)).last >= 0:
                yield sent


def _is_one_whole_pass(exchange: Exchange) -> bool:
    """Whether its fingerprints are the whole prompt, and its usage that of one pass over it."""
    return (
        exchange.succeeded
        and exchange.intact
        and bool(exchange.messages)
        and top_level(exchange).prompt > 0
        and not (exchange.continues_thread or exchange.context_edits or refused_outright(exchange))
        and exchange.service_tier != "batch"
        and len(exchange.iterations) <= 1
        and had_one_pass(exchange)
    )


class Sent:
    """A position counts the blocks that the model reads: tools, then system, then messages."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange, self.conversation = exchange, exchange.conversation
        self.used = used = top_level(exchange)
        self.prompt = used.prompt
        rates = rates_for(price_class(exchange, exchange.model, used), price_day(exchange))
        self.priced, self.rates = rates is not None, rates or USUAL_RATES
        self.minimum = minimum_cached_tokens(real_model(exchange.model))
        self.began = exchange.time_ns / 1e9
        self.readable = self.began + (exchange.duration_ns / 1e9 or FASTEST_RESPONSE_SECONDS)
        """When other conversations can read what it wrote, at the latest."""

        # The replay sets these from what the request was billed.
        self.least_read, self.most_read = 0.0, inf
        self.too_early = False
        """It missed an entry so new that the response which wrote it may not have begun."""
        self.gap = inf
        """Seconds since the turn that it continues."""

        records = a2b_base64(exchange.tools + exchange.system + exchange.messages)
        blocks = Blocks(records)
        tools = len(exchange.tools) // RECORD_CHARS
        head = tools + len(exchange.system) // RECORD_CHARS
        self._sections = tools, head
        self._is_read = is_read = _blocks_read(exchange, blocks, head)
        self.tools, self.head = is_read.count(1, 0, tools), is_read.count(1, 0, head)
        self.kinds = bytes(compress(blocks.kinds, is_read))
        self.flags = bytes(compress(blocks.flags, is_read))
        columns = list(zip(*compress(RECORD.iter_unpack(records), is_read), strict=True))
        _, _, sizes, *content = columns or [()] * 6
        roles = bytes(compress(blocks.roles(), is_read))
        # Each block is hashed with its position, so a running XOR is a key for the whole prefix.
        hashes = map(hash, zip(count(), self._settings(), roles, *content))
        self.keys = array("q", accumulate(hashes, xor))
        sizes = tuple(map(add, sizes, repeat(_BLOCK_BYTES)))
        if has_media(self.kinds):
            sizes = tuple(Scale.of(self.kinds, sizes, self.prompt).weigh(self.kinds, sizes))
        self.weights: Sequence[float] = array("d", accumulate(sizes))
        """Of each prefix. Only their proportions mean anything."""

        self.last = self.markable(len(self.kinds) - 1)
        self.last_reply = self.markable(roles.rfind(ASSISTANT))
        """The end of the last assistant message, or -1."""
        marked = positions(bytes(compress(blocks.flagged(BREAKPOINT, BREAKPOINT), is_read)))
        self.marks = {at: HOUR if self.flags[at] & ONE_HOUR else FIVE_MINUTES for at in marked}
        """The TTL of each breakpoint, in order, as the API billed it."""
        if exchange.automatic_cache and self.last >= 0:
            self.marks[self.last] = HOUR if exchange.automatic_cache == "1h" else FIVE_MINUTES
        self.downgraded = self._take_billed_ttl()

    def markable(self, at: int) -> int:
        """The nearest position at or before this one that may have a breakpoint, or -1."""
        while at >= 0 and self.kinds[at] in _TAKES_NO_BREAKPOINT:
            at -= 1
        return at

    def spot(self, at: int) -> Spot | None:
        if at < self.tools:
            return Spot("tools", -1) if 0 <= at == self.tools - 1 else None
        if at < self.head:
            return Spot("system", at - self.tools)
        return Spot("messages", at - self.head)

    def position(self, spot: Spot) -> int:
        """-1 if this request has no such block."""
        if spot.section == "tools":
            return self.tools - 1
        in_system = spot.section == "system"
        at = spot.block + (self.tools if in_system else self.head)
        within = at < (self.head if in_system else len(self.kinds))
        return at if within and self.markable(at) == at else -1

    def path(self, at: int) -> str:
        """As the client sent it."""
        (tools, head), index = self._sections, positions(self._is_read)[at]
        if index < head:
            return f"tools.{index}" if index < tools else f"system.{index - tools}"
        return block_path(*Layout(Blocks.of(self.exchange.messages)).indexes(index - head))

    def is_plain_string(self, at: int) -> bool:
        return bool(self.flags[at] & PLAIN_STRING)

    def searched(self, at: int) -> "array[int]":
        """The keys that a breakpoint at this position looks for, the longest prefix first."""
        start = max(at - LOOKBACK + 1, 0)
        if self.exchange.provider == ANTHROPIC:
            runs = self.kinds[: at + 1].translate(_RUN_OF)
            if b"\1\1" in runs or b"\2\2" in runs:
                start, left = at, LOOKBACK
                while start and (
                    left := left - (not runs[start] or runs[start] != runs[start - 1])
                ):
                    start -= 1
        return self.keys[start : at + 1][::-1]

    def _settings(self) -> Iterable[int]:
        """For each block, a hash of all beside the content that its cache entry depends on."""
        e = self.exchange
        cache = hash((e.format, e.key_id, e.provider, e.organization, e.workspace, e.model))
        early = tuple(each for each in e.parameters if each.startswith(_BEFORE_MESSAGES))
        return chain(
            repeat(cache, self.tools),
            repeat(hash((cache, early)), self.head - self.tools),
            repeat(hash((cache, e.parameters))),
        )

    def _take_billed_ttl(self) -> bool:
        """A gateway may have changed the TTL. Returns whether it made an hour five minutes."""
        short, long = self.used.cache_write_5m, self.used.cache_write_1h
        asked = self.marks[max(self.marks)] if self.marks else 0
        downgraded = asked == HOUR and short > 0 and not long
        if downgraded or (long and not short):
            self.marks = dict.fromkeys(self.marks, HOUR if long else FIVE_MINUTES)
        return downgraded


_RUN_OF = bytes(RUNS.get(kind, 0) for kind in range(256))


def _blocks_read(exchange: Exchange, blocks: Blocks, head: int) -> bytes:
    """A mask of the blocks that reach the model."""
    is_read = bytearray(both(blocks.flagged(IGNORED, 0), blocks.of_kind(_NOT_DEFERRED)))
    if Kind.COMPACTION in blocks.kinds:
        for at in positions(both(bytes(is_read), blocks.of_kind(frozenset({Kind.COMPACTION})))):
            is_read[head:at] = bytes(at - head)
    if "thinking_dropped" in exchange.transformation_types:
        layout = Layout(blocks.between(head, len(blocks)))
        reported = zip(exchange.transformation_types, exchange.transformation_paths, strict=False)
        for kind, path in reported:
            if kind == "thinking_dropped" and (dropped := layout.find(path)) is not None:
                is_read[head + dropped] = 0
    if forgets_thinking(real_model(exchange.model)):
        is_text = blocks.of_kind(frozenset({Kind.TEXT}))
        question = both(blocks.flagged(ROLE, USER), is_text).rfind(1)
        for at in positions(blocks.of_kind(THINKING_KINDS)[: max(question, 0)]):
            is_read[at] = 0
    return bytes(is_read)
