"""Runs the requests of one lot through the cache's rules, as they were sent or under a plan.

The requests are first replayed as sent, and held against their usage. One that read more than the
replay explains, such as an entry that other code keeps warm, reads that much under every plan. One
that read less, as after an eviction, reads no more under any. So a plan is credited only with what
it changes.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf

from msgspec import Struct

from prefixwatch.processors.analysis.cache.causes import FIVE_MINUTES, HOUR
from prefixwatch.processors.analysis.cache.lengths import Lengths
from prefixwatch.processors.analysis.cache.plans import MOST_BREAKPOINTS, STABLE_SYSTEM, Plan
from prefixwatch.processors.analysis.cache.sampling import Unsampled
from prefixwatch.processors.analysis.cache.sent import Sent
from prefixwatch.processors.analysis.cache.shared import stable_parts

# Where a capture has no durations, a response may have taken this long to begin.
_SLOWEST_START_SECONDS = 10


class Paid(Struct, gc=False):
    """By one request, for its prompt."""

    usd: float
    read: float
    uncached: float


class _Breakpoint(Struct, gc=False):
    tokens: float
    searched: Sequence[int]
    """The keys that it looks for. The first is its own."""


class _Entry(Struct, eq=False, gc=False):
    tokens: float
    writer: Sent
    readable: float
    used: float
    ttl: int
    key: int
    user: int
    """The conversation that used it last."""


class Replay:
    def __init__(
        self, requests: Sequence[Sent], lengths: Lengths, unsampled: Unsampled, sampled: int
    ) -> None:
        """`requests` are in order. The sample that they are from has `sampled` conversations."""
        self.requests, self._lengths, self._unsampled = requests, lengths, unsampled
        self.stable = stable_parts(requests)
        self.seconds = requests[-1].began - requests[0].began
        self.conversations = len({sent.conversation for sent in requests})
        self.timed = requests[0].began > 0
        self.has_an_hour = any(HOUR in sent.marks.values() for sent in requests)
        self.too_early = False
        """Whether calibrating found any request to be so."""
        self._breakpoints: dict[tuple[Sent, int], _Breakpoint] = {}
        self._common = self._common_keys(sampled) if unsampled.share < 1 else set()
        self.expired: set[Plan] = set()
        """Of the plans that have run, those under which a longer TTL would have kept an entry."""
        self.overlapped: set[Plan] = set()
        """And those under which a request came too early for one."""
        self._mended: Mapping[int, int] = {}
        self._paid: dict[Plan, list[Paid] | None] = {}

    def calibrate(self, actual: Plan, mended: Mapping[int, int]) -> list[Paid]:
        """Call it first, with the plan that says what reached the API.

        `mended` has, by request key, missed tokens that have a fix of their own. They count as read
        under every plan, so that no plan claims them again.
        """
        entries: dict[int, _Entry] = {}
        paid = []
        for sent in self.requests:
            marks = self._marks(sent, actual)
            hits = self._find(entries, sent, marks, actual)
            found = max(hits, key=lambda entry: entry.tokens, default=None)
            read = found.tokens if found else 0
            billed = sent.used.cache_read + mended.get(sent.exchange.key, 0)
            if billed > read * 1.01:
                read = sent.least_read = billed
            elif found and billed < read * 0.9:
                writer, read, hits = found.writer, billed, []
                is_new = sent.began - writer.began < _SLOWEST_START_SECONDS
                was_cold = writer.used.cache_read <= billed
                sent.too_early = is_new and was_cold and not writer.exchange.duration_ns
                sent.most_read = billed
                self.too_early |= sent.too_early
            paid.append(self._write(entries, sent, marks, hits, read, 0))
        self._paid[actual], self._mended = paid, mended
        return paid

    def run(self, plan: Plan) -> list[Paid] | None:
        """What each request would have paid. None if the API would have refused one."""
        if plan not in self._paid:
            self._paid[plan] = self._run(plan)
        return self._paid[plan]

    def run_as_it_was(self, plan: Plan) -> list[Paid] | None:
        """For comparing TTLs: no miss is mended, and an entry of unknown age is taken to last."""
        if self._mended or (plan.shortens and any(sent.least_read for sent in self.requests)):
            return self._run(plan, as_it_was=True)
        return self.run(plan)

    def tokens(self, sent: Sent, at: int) -> float:
        return self._lengths.at(sent, at)

    def _run(self, plan: Plan, as_it_was: bool = False) -> list[Paid] | None:
        entries: dict[int, _Entry] = {}
        paid = []
        for sent in self.requests:
            marks = self._marks(sent, plan)
            if len(marks) > max(MOST_BREAKPOINTS, len(sent.marks)):
                return None
            hits = self._find(entries, sent, marks, plan)
            read = max([entry.tokens for entry in hits], default=0)
            if not (plan.wait and sent.too_early):
                read = min(read, sent.most_read)
            if sent.least_read > read:
                read = max(read, self._read_anyway(sent, plan, marks, as_it_was))
            paid.append(self._write(entries, sent, marks, hits, read, plan.padding))
        return paid

    def _read_anyway(
        self, sent: Sent, plan: Plan, marks: list[tuple[_Breakpoint, int]], as_it_was: bool
    ) -> float:
        """Of what the request read beyond the replay, the part that the plan leaves in place."""
        least = sent.used.cache_read if as_it_was else sent.least_read
        if plan.shortens and HOUR in sent.marks.values():
            may_last = sent.gap <= FIVE_MINUTES or (as_it_was and sent.gap == inf)
            least = least if may_last else 0
        if not plan.unmarks:
            return least
        # Only a breakpoint that stays where it is shows what would be there to read.
        return min(least, marks[-1][0].tokens) if marks and plan.ending != "last_reply" else 0

    def _marks(self, sent: Sent, plan: Plan) -> list[tuple[_Breakpoint, int]]:
        """With the TTL of each. Those under the model's minimum do nothing, but take up a slot."""
        stable = plan.opening_position(sent) if plan.opening == STABLE_SYSTEM else -1
        marks = []
        for at, ttl in plan.marks(sent).items():
            name = sent, -1 if at == stable else at
            if not (mark := self._breakpoints.get(name)):
                mark = self._breakpoints[name] = (
                    self._stable_breakpoint(sent)
                    if at == stable
                    else _Breakpoint(self.tokens(sent, at), sent.searched(at))
                )
            if plan.padding and at >= sent.tools:
                mark = _Breakpoint(mark.tokens + plan.padding, mark.searched)
            marks.append((mark, ttl))
        return marks

    def _stable_breakpoint(self, sent: Sent) -> _Breakpoint:
        part = self.stable[sent.exchange.system]
        tools = self.tokens(sent, sent.tools - 1) if sent.tools else 0
        tokens = tools + part.share * (self.tokens(sent, sent.head - 1) - tools)
        e = sent.exchange
        cache = sent.keys[sent.tools - 1] if sent.tools else (e.organization, e.workspace, e.key_id)
        return _Breakpoint(tokens, [hash((cache, part.identity))])

    def _find(
        self,
        entries: dict[int, _Entry],
        sent: Sent,
        marks: list[tuple[_Breakpoint, int]],
        plan: Plan,
    ) -> list[_Entry]:
        """The longest live entry that each breakpoint finds."""
        hits, now = [], sent.began
        for mark, _ in marks:
            for entry in filter(None, map(entries.get, mark.searched)):
                is_own = entry.user == sent.conversation
                if not self._lasts(entry, now, entry.ttl, is_own):
                    if self._lasts(entry, now, HOUR, is_own):
                        self.expired.add(plan)
                elif is_own or plan.wait or entry.readable <= now:
                    hits.append(entry)
                    break
                else:
                    self.overlapped.add(plan)
        if not hits and self._unsampled.followed_another(now, sent.conversation):
            return self._written_outside(sent, marks, plan)
        return hits

    def _written_outside(
        self, sent: Sent, marks: list[tuple[_Breakpoint, int]], plan: Plan
    ) -> list[_Entry]:
        """What the request would find by waiting for a call that is not in the sample."""
        found = [
            _Entry(mark.tokens, sent, sent.began, sent.began, ttl, key, sent.conversation)
            for mark, ttl in marks
            if (key := mark.searched[0]) in self._common and mark.tokens >= sent.minimum
        ]
        if found and not plan.wait:
            self.overlapped.add(plan)
        return found if plan.wait else []

    def _lasts(self, entry: _Entry, now: float, ttl: int, is_own: bool) -> bool:
        # With no times, only the turns of one conversation are known to be close together.
        if now - entry.used <= ttl:
            return is_own or self.timed
        is_common = entry.key in self._common
        return (is_common or not is_own) and self._unsampled.kept_warm(
            entry.used, now, ttl, is_common
        )

    def _common_keys(self, sampled: int) -> set[int]:
        """Of the prefixes that most of the sample's conversations begin with."""
        counts: Counter[int] = Counter()
        for sent in {sent.conversation: sent for sent in reversed(self.requests)}.values():
            counts.update(sent.keys)
            if self.stable and sent.head > sent.tools:
                counts.update(self._stable_breakpoint(sent).searched)
        return {key for key, count in counts.items() if count > max(sampled / 2, 1)}

    def _write(
        self,
        entries: dict[int, _Entry],
        sent: Sent,
        marks: list[tuple[_Breakpoint, int]],
        hits: list[_Entry],
        read: float,
        padding: int,
    ) -> Paid:
        now, rates, prompt = sent.began, sent.rates, sent.prompt + padding
        for entry in hits:
            entry.used, entry.user = now, sent.conversation
            entry.readable = min(entry.readable, now)
        read = cached = min(read, prompt)
        usd = read * rates.cache_read
        for mark, ttl in marks:
            tokens, key = mark.tokens, mark.searched[0]
            old = entries.get(key)
            if tokens < sent.minimum or (old in hits and tokens <= read + 1):
                continue
            readable = now if tokens <= read else sent.readable
            if old and old.readable > now:
                readable = min(readable, old.readable)
            entries[key] = _Entry(tokens, sent, readable, now, ttl, key, sent.conversation)
            if tokens > cached:
                rate = rates.cache_write_1h if ttl == HOUR else rates.cache_write_5m
                usd += (tokens - cached) * rate
                cached = tokens
        return Paid(usd + (prompt - cached) * rates.input, read, prompt - cached)
