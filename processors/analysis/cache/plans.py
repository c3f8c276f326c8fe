"""The changes that the replay can try on the requests of one call site."""

from typing import Literal, NamedTuple

from prefixwatch.processors.analysis.cache.causes import FIVE_MINUTES, HOUR
from prefixwatch.processors.analysis.cache.sent import Sent, Spot

MOST_BREAKPOINTS = 4
PADDING_MARGIN = 1.05
"""Padding aims past the minimum, because `count_tokens` also counts a few that are not cached."""
STABLE_SYSTEM = Spot("system", -1)
"""The end of the lines of `system` that conversations share, once the rest is moved after them."""


class Plan(NamedTuple):
    """The default changes nothing."""

    opening: Spot | None = None
    """Where to add a breakpoint, on what conversations share."""
    ending: Literal["", "last_block", "last_reply", "unmark_messages", "unmark_all"] = ""
    """`last_reply` also takes away the breakpoints after that reply."""
    ttl: Literal["", "5m", "1h", "1h_opening"] = ""
    wait: bool = False
    """Calls that share a cold prefix wait until the first one's response has begun."""
    padding: int = 0
    """Stable tokens to add to `system`, so that it reaches the model's minimum."""
    free_a_slot: bool = False
    """Take away the first breakpoint in `tools` or `system`, to make room for another."""

    @property
    def steps(self) -> int:
        return sum(map(bool, self))

    @property
    def unmarks(self) -> bool:
        return self.ending not in ("", "last_block") or self.opening == STABLE_SYSTEM

    @property
    def removes(self) -> bool:
        """It takes breakpoints away and puts none in their place."""
        return self.ending in ("unmark_messages", "unmark_all")

    @property
    def shortens(self) -> bool:
        return self.ttl in ("5m", "1h_opening")

    def marks(self, sent: Sent) -> dict[int, int]:
        """The TTL of each breakpoint that the request would have, in order."""
        if not (self.opening or self.ending or self.ttl or self.free_a_slot):
            return sent.marks
        marks = self._with_ending(sent)
        if self.free_a_slot and sent.marks and (first := min(sent.marks)) < sent.head:
            marks.pop(first, None)
        opening = self.opening_position(sent)
        if self.opening == STABLE_SYSTEM:
            marks = {at: ttl for at, ttl in marks.items() if not sent.tools <= at < sent.head}
        if opening >= 0:
            # The API refuses a five-minute breakpoint before a one-hour one.
            later = (ttl for at, ttl in marks.items() if at >= opening)
            marks[opening] = marks.get(opening) or max(later, default=FIVE_MINUTES)
        if self.ttl == "1h_opening":
            end = max(opening, sent.head - 1)
            return {at: HOUR if at <= end else FIVE_MINUTES for at in sorted(marks)}
        if self.ttl:
            return dict.fromkeys(sorted(marks), HOUR if self.ttl == "1h" else FIVE_MINUTES)
        return dict(sorted(marks.items()))

    def opening_position(self, sent: Sent) -> int:
        """-1 if it has none in this request. The shared lines stand where `system` begins."""
        if self.opening == STABLE_SYSTEM:
            return sent.tools if sent.head > sent.tools else -1
        return sent.position(self.opening) if self.opening else -1

    def _with_ending(self, sent: Sent) -> dict[int, int]:
        if self.ending == "unmark_all":
            return {}
        keep_before, add = len(sent.keys), -1
        if self.ending == "last_block":
            add = sent.last
        elif self.ending == "last_reply":
            keep_before, add = max(sent.last_reply + 1, sent.head), sent.last_reply
        elif self.ending == "unmark_messages":
            keep_before = sent.head
        marks = {at: ttl for at, ttl in sent.marks.items() if at < keep_before}
        if add >= 0:
            marks.setdefault(add, FIVE_MINUTES)
        return marks
