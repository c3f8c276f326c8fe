"""One side of a comparison of `messages`: the blocks that count, grouped by message on demand."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import compress

from msgspec import Struct

from prefixwatch.core.fingerprints.records import ROLE, THINKING_KINDS
from prefixwatch.processors.analysis.diff.alignment import LINKED_KINDS
from prefixwatch.processors.analysis.lookup.history import History, Item


class Part(Struct, gc=False):
    """What one differing stretch holds of one message, thinking aside."""

    history: History
    positions: list[int]
    """In the history."""
    message: int
    role: int
    whole: bool
    opens: bool
    """Whether it has the start of its message."""
    stop: int
    """The index in its side that follows it."""

    def items(self) -> list[Item]:
        return list(map(self.history.item, self.positions))

    def identities(self) -> list[int]:
        return [self.history.identities[at] for at in self.positions]


class Side:
    """The blocks that are compared, and the thinking that both sides have, which anchors them.

    An index counts only those. A position counts all the history's blocks.
    """

    def __init__(self, history: History, span: range, strays: set[int]) -> None:
        """`strays` are the links of the thinking that only one side has, which is left out."""
        self.history, self.span = history, span
        kept = bytearray(history.counted[span.start : span.stop])
        for at in _holding(history, span, THINKING_KINDS, strays):
            kept[at - span.start] = 0
        self.positions: Sequence[int] = span
        self.identities = history.identities[span.start : span.stop]
        if 0 in kept:
            self.positions = list(compress(span, kept))
            self.identities = list(compress(self.identities, kept))

    def __len__(self) -> int:
        return len(self.positions)

    def message(self, index: int) -> int:
        return self.history.layout.message(self.positions[index])

    def kind(self, index: int) -> int:
        return self.history.blocks.kinds[self.positions[index]]

    def role(self, index: int) -> int:
        return self.history.blocks.flags[self.positions[index]] & ROLE

    def indexes(self, index: int) -> tuple[int, int]:
        """Past the last index, the message and content index of whatever comes next."""
        layout, span = self.history.layout, self.span
        at = self.positions[index] if index < len(self.positions) else span.stop
        if at < len(self.history.links):
            return layout.indexes(at)
        return (layout.message(span[-1]) + 1 if span else 0), 0

    def starts_message(self, index: int) -> bool:
        return index == 0 or self.message(index - 1) != self.indexes(index)[0]

    def parts(self, indexes: range) -> list[Part]:
        history, positions = self.history, self.positions
        parts, start = [], indexes.start
        while start < indexes.stop:
            message = self.message(start)
            span = history.layout.span(message)
            end = bisect_left(positions, span.stop, start)
            stop = min(end, indexes.stop)
            if content := [at for at in positions[start:stop] if history.bound[at]]:
                opens = start == 0 or positions[start - 1] < span.start
                whole = opens and stop == end and span.stop <= self.span.stop
                role = history.blocks.flags[content[0]] & ROLE
                parts.append(Part(history, content, message, role, whole, opens, stop))
            start = stop
        return parts

    def found_later_in(self, other: "Side") -> set[int]:
        """The blocks of this side's messages that `other` has after the part that is compared.

        Equal text may be chance, so a message counts only if its thinking or tool call is there.
        """
        here, there, end = self.history, other.history, other.span.stop
        later = range(end, len(there.links))
        if not later:
            return set()
        # Only the shorter run is worth making a set of.
        runs = _links(there, later, LINKED_KINDS), _links(here, self.span, LINKED_KINDS)
        few, many = runs if len(later) < len(self.span) else runs[::-1]
        moved: set[int] = set()
        for at in _holding(here, self.span, LINKED_KINDS, set(few).intersection(many) - {0}):
            moved.update(self._in_message(here.layout.message(at)))
        # Blocks swapped within the reply that holds the end need no link.
        if self.span.stop < len(here.links):
            rest = there.identities[end : there.layout.span(there.layout.message(end)).stop]
            moved |= set(rest).intersection(self._in_message(here.layout.message(self.span.stop)))
        return moved

    def _in_message(self, message: int) -> list[int]:
        span, positions = self.history.layout.span(message), self.positions
        return self.identities[
            bisect_left(positions, span.start) : bisect_left(positions, span.stop)
        ]


def sides(old: History, before: range, new: History, after: range) -> tuple[Side, Side]:
    old_thinking = list(_links(old, before, THINKING_KINDS))
    new_thinking = list(_links(new, after, THINKING_KINDS))
    strays = set() if old_thinking == new_thinking else set(old_thinking) ^ set(new_thinking)
    strays |= set() if all(old_thinking) else {0}
    return Side(old, before, strays), Side(new, after, strays)


def _links(history: History, span: range, kinds: frozenset[int]) -> Iterator[int]:
    chosen = history.blocks.of_kind(kinds)
    return compress(history.links[span.start : span.stop], chosen[span.start : span.stop])


def _holding(history: History, span: range, kinds: frozenset[int], links: set[int]) -> list[int]:
    """The positions of the blocks of these kinds that have one of these links."""
    if not links:
        return []
    chosen = history.blocks.of_kind(kinds)[span.start : span.stop]
    return [at for at in compress(span, chosen) if history.links[at] in links]
