"""One side of a comparison of `messages`: the blocks that count, grouped by message on demand."""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

from prefixwatch.core.fingerprints import IGNORED, THINKING_KINDS
from prefixwatch.processors.analysis.alignment import LINKED_KINDS, identity
from prefixwatch.processors.analysis.history import History, Item


class Part(NamedTuple):
    """What one differing stretch holds of one message."""

    items: list[Item]
    whole: bool
    opens: bool
    """Whether it has the start of its message."""
    stop: int
    """The index in its side that follows it."""

    @property
    def message(self) -> int:
        return self.items[0].message

    @property
    def role(self) -> int:
        return self.items[0].role


class Side:
    """The blocks that are compared, and the thinking that both sides have, which anchors them."""

    def __init__(self, history: History, span: range, anchors: set[int]) -> None:
        self.compared = history.items[span.start : span.stop]
        self.later = history.items[span.stop :]
        self.items = [
            item
            for item in self.compared
            if not item.block.flags & IGNORED
            and (item.block.kind not in THINKING_KINDS or item.block.extra in anchors)
        ]
        self.identities = [identity(item.block) for item in self.items]
        self.sizes = Counter(item.message for item in self.items + self.later[:1])

    def place(self, at: int) -> tuple[int, int]:
        following = self.items[at : at + 1] or self.later
        if following:
            return following[0].message, following[0].index_in_message
        return (self.compared[-1].message + 1 if self.compared else 0), 0

    def starts_message(self, at: int) -> bool:
        return at == 0 or self.items[at - 1].message != self.place(at)[0]

    def parts(self, span: range) -> list[Part]:
        parts = []
        for message, group in groupby(span, lambda at: self.items[at].message):
            indexes = list(group)
            items = [self.items[at] for at in indexes]
            if content := [item for item in items if item.block.kind not in THINKING_KINDS]:
                whole, opens = len(items) == self.sizes[message], self.starts_message(indexes[0])
                parts.append(Part(content, whole, opens, indexes[-1] + 1))
        return parts

    def found_later_in(self, other: "Side") -> set[int]:
        """Blocks of the messages that `other` has past its end. Text may recur; links prove it."""
        links = {item.block.extra for item in other.later if item.block.kind in LINKED_KINDS} - {0}
        messages = {
            item.message
            for item in self.compared
            if item.block.kind in LINKED_KINDS and item.block.extra in links
        }
        moved = {identity(item.block) for item in self.items if item.message in messages}
        # Blocks swapped within the reply that holds the end need no link.
        rest = {identity(item.block) for item in other.later if item[0] == other.later[0].message}
        last = self.later[0].message if self.later else None
        return moved | (rest & {identity(item.block) for item in self.items if item[0] == last})
