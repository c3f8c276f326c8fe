"""What differs in `messages` between a producing exchange and a later request.

Blocks are aligned as one flat sequence, so it makes no difference where a run of one role is split
into messages. Each stretch that differs is then read message by message.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, islice
from operator import ne

from msgspec.structs import replace

from prefixwatch.core.causes import Edit
from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.records import ASSISTANT, RECORD_CHARS, SYSTEM, USER, Kind
from prefixwatch.processors.analysis.diff import block_causes
from prefixwatch.processors.analysis.diff.alignment import DISTINCTIVE_BYTES, contains, pairs
from prefixwatch.processors.analysis.diff.sides import Part, Side, sides
from prefixwatch.processors.analysis.diff.stretches import stretches
from prefixwatch.processors.analysis.lookup.history import History

MOST_CHANGES = 100
"""A client that renders every message anew changes thousands, and the first few say it all."""


def message_changes(old: History, old_end: int, new: History, new_end: int) -> list[Change]:
    """Compares the blocks before two positions that stand for one point in the conversation.

    Either position may be one past the last block.
    """
    if not (prefix := _deciding_prefix(old, old_end, new, new_end)):
        return _compare(old, old_end, new, new_end)
    replay = old_end, new_end, prefix
    if replay not in old.replays:
        old.replays[replay] = _compare(old, old_end, new, new_end)
    return old.replays[replay]


def _deciding_prefix(old: History, old_end: int, new: History, new_end: int) -> str:
    """The start of `new`, as a cache key, if that alone decides the comparison. Else empty.

    Later messages matter only if one of them is a block of `old` that has moved. The key is worth
    making only if most of `new` comes later.
    """
    if new.compactions or old_end >= len(new.blocks) - new_end:
        return ""
    stop = new.layout.span(new.layout.message(new_end)).stop
    earlier = {*old.identities[:old_end], *old.links[:old_end]}
    if earlier.isdisjoint(new.identities[stop:]) and earlier.isdisjoint(new.links[stop:]):
        return new.exchange.messages[: stop * RECORD_CHARS]
    return ""


def _compare(old: History, old_end: int, new: History, new_end: int) -> list[Change]:
    compacted = new.compactions and new.compactions[0] < new_end
    # If the client left a compaction block out, that is the change to show.
    before = range(old.start(old_end) if compacted else 0, old_end)
    after = range(new.start(new_end), new_end)
    if not compacted and (changes := _results_replaced(old, new, old_end, new_end)) is not None:
        return changes
    produced = old.content(before.start, old_end)
    if produced == new.content(after.start, new_end):
        return []
    shared = min(len(produced), len(new.summarized))
    if shared and new.compactions[-1] < new_end and produced[:shared] == new.summarized[:shared]:
        return _past_summary(old, before, new, after)
    return list(islice(_Diff(*sides(old, before, new, after)).changes(), MOST_CHANGES))


def _results_replaced(
    old: History, new: History, old_end: int, new_end: int
) -> list[Change] | None:
    """The changes, if every block kept its position and only tool results have new content.

    That is the commonest edit of all, and it needs no alignment. None for any other edit.
    """
    if old_end != new_end or old.blocks.shape(old_end) != new.blocks.shape(new_end):
        return None
    before, after = old.identities, new.identities
    differing = list(compress(range(old_end), map(ne, before, after)))
    if any(old.blocks.kinds[at] != Kind.TOOL_RESULT for at in differing):
        return None
    gone, come = {before[at] for at in differing}, {after[at] for at in differing}
    if not (gone.isdisjoint(after) and come.isdisjoint(before)):
        return None  # They may have moved.
    return [block_causes.edited(old.item(at), new.item(at)) for at in differing[:MOST_CHANGES]]


def _past_summary(old: History, before: range, new: History, after: range) -> list[Change]:
    """`after` opens with a compaction block, which must replace just what it summarizes.

    If C is the compaction block, and it summarizes U1 A1:
    U1 A1 U2 A2 U3 -> C U2 A2 U3     no change
    U1 A1 U2 A2 U3 -> C A1 U2 A2 U3  messages_inserted
    U1 A1 U2 A2 U3 -> C U3           messages_removed
    """
    content = list(compress(before, old.bound[before.start : before.stop]))
    summary = new.layout.message(after.start)
    if new.content(0, after.start):
        detail = "the compaction block must come first, in place of what it summarizes"
        return [Change(f"messages.{summary}", "messages_inserted", detail)]
    if len(content) < len(new.summarized):
        detail = "messages that the compaction block summarizes were kept after it"
        return [Change(f"messages.{summary + 1}", "messages_inserted", detail)]
    tail = range(content[len(new.summarized) - 1] + 1, before.stop)
    detail = "the compaction block replaced more messages than it summarizes"
    return [
        replace(change, cause="messages_removed", detail=detail)
        if change.cause == "rolling_truncation"
        else change
        for change in _Diff(*sides(old, tail, new, after[1:])).changes()
    ]


def _is_distinctive(parts: list[Part]) -> bool:
    sizes = (part.history.blocks[at].size for part in parts for at in part.positions)
    return any(total >= DISTINCTIVE_BYTES for total in accumulate(sizes))


def _count(messages: list[Part]) -> str:
    return "1 message" if len(messages) == 1 else f"{len(messages)} messages"


class _Diff:
    def __init__(self, old: Side, new: Side) -> None:
        self.old, self.new = old, new
        self.stretches = stretches(old, new)
        gone: set[int] = set()
        come: set[int] = set()
        for old_span, new_span in self.stretches:
            before = set(old.identities[old_span.start : old_span.stop])
            after = set(new.identities[new_span.start : new_span.stop])
            gone |= before - after
            come |= after - before
        self.moved = (gone & come) | old.found_later_in(new) | new.found_later_in(old)

    def changes(self) -> Iterator[Change]:
        for gone, come in self.stretches:
            old, new = self.old.parts(gone), self.new.parts(come)
            if self._were_moved(old, new):
                yield self._whole_change("messages_reordered", "messages moved", come, old, new)
            elif shortened := self._shortened(gone, come, old, new):
                yield shortened
            else:
                yield from self._by_message(gone, come, old, new)

    def _were_moved(self, old: list[Part], new: list[Part]) -> bool:
        """Whether the messages of this stretch stand somewhere else on the other side.

        U1 A1 U2 A2 U3 -> U2 A2 U1 A1 U3  messages_reordered
        """
        moved = [part for part in old + new if self.moved and part.whole and self._has_moved(part)]
        if moved and (len(moved) == len(old + new) or _is_distinctive(moved)):
            return True
        # With no link to prove it, whole turns moved if all they say comes back further on.
        said = [identity for part in old for identity in part.identities()]
        # Reminders come back in every turn, but they have no reply and nothing replaces them.
        is_turn = any(part.whole and part.role == ASSISTANT for part in old)
        is_swap = len(old) == len(new) == 1 and old[0].whole and new[0].whole
        if not ((is_turn or is_swap) and self._comes_back(said) and _is_distinctive(old)):
            return False
        return not self._lost_their_thinking(old)

    def _lost_their_thinking(self, parts: list[Part]) -> bool:
        """Then they were cut, and the turns further on only say the same again."""
        old, new = self.old.history, self.new.history
        messages = {part.message for part in parts}
        links = [old.links[at] for at in old.thinking if old.layout.message(at) in messages]
        return bool(links) and new.thinking_links.keys().isdisjoint(links)

    def _comes_back(self, said: list[int]) -> bool:
        history, end = self.new.history, self.new.span.stop
        return said[0] in history.identities[end:] and contains(history.content(end), said)

    def _shortened(
        self, gone: range, come: range, old: list[Part], new: list[Part]
    ) -> Change | None:
        """The oldest turns were cut or summarized. A summary may follow a pinned first message.

        U1 A1 U2 A2 U3 -> U2 A2 U3       rolling_truncation
        U1 A1 U2 A2 U3 -> summary A2 U3  tail_kept
        """
        if len(old) < 2 or not any(part.role == ASSISTANT and part.whole for part in old):
            return None
        if not new and gone.start == 0:
            detail = f"the oldest {len(old)} messages are gone"
            return self._whole_change("rolling_truncation", detail, come, old, new)
        is_summary = new and all(
            item.block.kind == Kind.TEXT for part in new for item in part.items()
        )
        shorter = len(new) < sum(part.whole for part in old)
        if is_summary and (gone.start == 0 or (old[0].message <= 1 and shorter)):
            detail = f"the oldest {len(old)} messages became {len(new)}"
            return self._whole_change("tail_kept", detail, come, old, new)
        return None

    def _whole_change(
        self, cause: Edit, detail: str, come: range, old: Sequence[Part], new: Sequence[Part]
    ) -> Change:
        produced = f"messages.{old[0].message}" if old else None
        return Change(
            f"messages.{self.new.indexes(come.start)[0]}", cause, detail, produced, not new
        )

    def _by_message(
        self, gone: range, come: range, old: list[Part], new: list[Part]
    ) -> Iterator[Change]:
        """Pairs the stretch's messages by role. Those with no partner were inserted or removed.

        U1 A1 U2 -> U1 A1 memo OK U2  messages_inserted
        """
        shapes = [
            [part.role * 4 + part.whole * 2 + part.opens for part in parts] for parts in (old, new)
        ]
        paired = list(pairs(*shapes, substitute=False))
        lost = [old[i] for i, j in paired if i is not None and j is None and old[i].whole]
        added = [new[j] for i, j in paired if i is None and j is not None and new[j].whole]
        at = come.start
        for i, j in paired:
            if j is not None and i is None and new[j].whole:
                if new[j] is added[0]:
                    detail = f"{_count(added)} inserted"
                    yield Change(f"messages.{new[j].message}", "messages_inserted", detail)
                at = new[j].stop
            elif j is not None:
                yield from self._rewritten(None if i is None else old[i], new[j])
                at = new[j].stop
            elif i is not None and not old[i].whole:
                yield self._removed_blocks(old[i], gone, at)
            elif i is not None and old[i] is lost[0]:
                detail = f"{_count(lost)} removed"
                yield self._whole_change(self._lost(lost, gone), detail, range(at, at), lost, ())

    def _lost(self, lost: list[Part], gone: range) -> Edit:
        """The cause of whole messages being gone.

        U1 S A1 -> U1 A1               reminder_stripped
        U1 A1 U2 A2 U3 -> U1 A1 U3     messages_removed
        """
        roles = {part.role for part in lost}
        if roles == {SYSTEM}:
            return "reminder_stripped"
        beside = [at for at in (gone.start - 1, gone.stop) if 0 <= at < len(self.old)]
        # To the API, one of several user messages in a row is a block of a single turn.
        if ASSISTANT not in roles and any(self.old.role(at) == USER for at in beside):
            return block_causes.cause_of_removal(lost[0].items()[0])
        return "rolling_truncation" if gone.start == 0 else "messages_removed"

    def _removed_blocks(self, part: Part, gone: range, at: int) -> Change:
        message, index = self.new.indexes(at)
        if at and gone.start and self.old.message(gone.start - 1) == part.message:
            message, index = self.new.indexes(at - 1)
            index += 1
        moved = part.identities()[0] in self.moved
        return block_causes.removed(part.items()[0], message, index, moved)

    def _rewritten(self, old: Part | None, new: Part) -> Iterator[Change]:
        before, old_ids = (old.items(), old.identities()) if old else ([], [])
        after, new_ids = new.items(), new.identities()
        index = after[0].index_in_message
        for i, j in pairs(*([item.block.kind for item in side] for side in (before, after))):
            if j is not None:
                item, index = after[j], after[j].index_in_message + 1
                if i is None:
                    yield block_causes.inserted(item, new_ids[j] in self.moved)
                else:
                    yield block_causes.edited(before[i], item)
            elif i is not None:
                yield block_causes.removed(before[i], new.message, index, old_ids[i] in self.moved)

    def _has_moved(self, part: Part) -> bool:
        return self.moved.issuperset(part.identities())
