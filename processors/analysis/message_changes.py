"""What differs in `messages` between a producing exchange and a later request.

Blocks are aligned as one flat sequence, so it makes no difference where a run of one role is split
into messages. Each stretch that differs is then read message by message.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints import (
    ASSISTANT,
    IGNORED,
    SYSTEM,
    THINKING_KINDS,
    USER,
    Kind,
    bound_content,
)
from prefixwatch.processors.analysis import block_causes
from prefixwatch.processors.analysis.alignment import LINKED_KINDS, hunks, identity, pairs
from prefixwatch.processors.analysis.history import History, Item


def message_changes(old: History, old_end: int, new: History, new_end: int) -> list[Change]:
    """Compares the blocks before two positions that stand for one point in the conversation.

    Either position may be one past the last block.
    """
    compacted = any(at < new_end for at in new.compactions)
    # If the client left a compaction block out, that is the change to show.
    before = range(old.start(old_end) if compacted else 0, old_end)
    after = range(new.start(new_end), new_end)
    old_blocks, new_blocks = old.blocks[before.start : old_end], new.blocks[after.start : new_end]
    if bound_content(old_blocks) == bound_content(new_blocks):
        return []
    anchors = _thinking_links(old, before) & _thinking_links(new, after)
    return list(_Diff(_Side(old, before, anchors), _Side(new, after, anchors)).changes())


def _thinking_links(history: History, span: range) -> set[int]:
    return {history.blocks[at].extra for at in history.thinking if at in span}


class _Part(NamedTuple):
    """What one differing stretch holds of one message."""

    items: list[Item]
    whole: bool
    stop: int
    """The index in its side that follows it."""

    @property
    def message(self) -> int:
        return self.items[0].message

    @property
    def role(self) -> int:
        return self.items[0].role


class _Side:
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

    def parts(self, span: range) -> list[_Part]:
        parts = []
        for message, group in groupby(span, lambda at: self.items[at].message):
            indexes = list(group)
            items = [self.items[at] for at in indexes]
            if content := [item for item in items if item.block.kind not in THINKING_KINDS]:
                parts.append(_Part(content, len(items) == self.sizes[message], indexes[-1] + 1))
        return parts

    def found_later_in(self, other: "_Side") -> set[int]:
        """Blocks of the messages that `other` has past its end. Text may recur; links prove it."""
        links = {item.block.extra for item in other.later if item.block.kind in LINKED_KINDS}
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


class _Diff:
    def __init__(self, old: _Side, new: _Side) -> None:
        self.old, self.new = old, new
        self.hunks = list(hunks(old.identities, new.identities))
        gone = {old.identities[at] for span, _ in self.hunks for at in span}
        come = {new.identities[at] for _, span in self.hunks for at in span}
        self.moved = (gone & come) | old.found_later_in(new) | new.found_later_in(old)

    def changes(self) -> Iterator[Change]:
        for gone, come in self.hunks:
            if self._is_compaction(gone, come):
                continue
            old, new = self.old.parts(gone), self.new.parts(come)
            if any(part.whole and self._has_moved(part.items) for part in old + new):
                yield self._whole_change("messages_reordered", "messages moved", come, old, new)
            elif shortened := self._shortened(gone, come, old, new):
                yield shortened
            else:
                yield from self._by_message(gone, come, old, new)

    def _is_compaction(self, gone: range, come: range) -> bool:
        """An on-demand compaction block may stand in for the oldest turns."""
        return (
            come == range(1)
            and self.new.items[0].block.kind == Kind.COMPACTION
            and any(self.old.items[at].block.kind != Kind.COMPACTION for at in gone)
        )

    def _shortened(
        self, gone: range, come: range, old: list[_Part], new: list[_Part]
    ) -> Change | None:
        """The oldest turns were cut or summarized. A summary may follow a pinned first message."""
        if len(old) < 2 or not any(part.role == ASSISTANT and part.whole for part in old):
            return None
        if not new and gone.start == 0:
            detail = f"the oldest {len(old)} messages are gone"
            return self._whole_change("rolling_truncation", detail, come, old, new)
        is_summary = new and all(
            item.block.kind == Kind.TEXT for part in new for item in part.items
        )
        if is_summary and (gone.start == 0 or (old[0].message <= 1 and len(new) < len(old))):
            detail = f"the oldest {len(old)} messages became {len(new)}"
            return self._whole_change("tail_kept", detail, come, old, new)
        return None

    def _whole_change(
        self, cause: str, detail: str, come: range, old: Sequence[_Part], new: Sequence[_Part]
    ) -> Change:
        produced = f"messages.{old[0].message}" if old else None
        return Change(f"messages.{self.new.place(come.start)[0]}", cause, detail, produced, not new)

    def _by_message(
        self, gone: range, come: range, old: list[_Part], new: list[_Part]
    ) -> Iterator[Change]:
        shapes = [[part.role * 2 + part.whole for part in parts] for parts in (old, new)]
        paired = list(pairs(*shapes, substitute=False))
        lost = [old[i] for i, j in paired if i is not None and j is None and old[i].whole]
        at = come.start
        for i, j in paired:
            if j is not None:
                yield from self._rewritten(None if i is None else old[i], new[j])
                at = new[j].stop
            elif i is not None and not old[i].whole:
                yield self._removed_blocks(old[i], gone, at)
            elif i is not None and old[i] is lost[0]:
                detail = "1 message removed" if len(lost) == 1 else f"{len(lost)} messages removed"
                yield self._whole_change(self._lost(lost, gone), detail, range(at, at), lost, ())

    def _lost(self, lost: list[_Part], gone: range) -> str:
        roles = {part.role for part in lost}
        if roles == {SYSTEM}:
            return "reminder_stripped"
        beside = [at for at in (gone.start - 1, gone.stop) if 0 <= at < len(self.old.items)]
        # To the API, one of several user messages in a row is a block of a single turn.
        if ASSISTANT not in roles and any(self.old.items[at].role == USER for at in beside):
            return block_causes.cause_of_removal(lost[0].items[0])
        return "rolling_truncation" if gone.start == 0 else "messages_removed"

    def _removed_blocks(self, part: _Part, gone: range, at: int) -> Change:
        message, index = self.new.place(at)
        if at and gone.start and self.old.items[gone.start - 1].message == part.message:
            message, index = self.new.place(at - 1)
            index += 1
        return block_causes.removed(part.items[0], message, index, self._has_moved(part.items[:1]))

    def _rewritten(self, old: _Part | None, new: _Part) -> Iterator[Change]:
        if old is None and new.whole:
            yield Change(f"messages.{new.message}", "messages_inserted", "message inserted")
            return
        before = old.items if old else []
        index = new.items[0].index_in_message
        for i, j in pairs(*([item.block.kind for item in side] for side in (before, new.items))):
            if j is not None:
                item, index = new.items[j], new.items[j].index_in_message + 1
                if i is None:
                    yield block_causes.inserted(item, self._has_moved([item]))
                else:
                    yield block_causes.edited(before[i], item)
            elif i is not None:
                moved = self._has_moved([before[i]])
                yield block_causes.removed(before[i], new.message, index, moved)

    def _has_moved(self, items: list[Item]) -> bool:
        return all(identity(item.block) in self.moved for item in items)
