"""What differs in the chain of thinking blocks that leads up to one of them."""

from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.columns import Blocks
from prefixwatch.core.fingerprints.paths import block_path
from prefixwatch.core.fingerprints.records import (
    IGNORED,
    ROLE,
    THINKING_KINDS,
    USER,
    Kind,
)
from prefixwatch.processors.analysis.lookup.history import History


def separator_removed(old: Blocks, old_at: int, new: Blocks, new_at: int) -> bool:
    """Whether a blank text block that kept this thinking apart from the one before is gone.

    [T1, "", T2] -> [T1, T2]  reply_rewritten
    """
    return (
        old_at > 1
        and new_at > 0
        and old.kinds[old_at - 1] == Kind.TEXT
        and bool(old.flags[old_at - 1] & IGNORED)
        and old.kinds[old_at - 2] in THINKING_KINDS
        and new[new_at - 1].extra == old[old_at - 2].extra
    )


def separator_changes(old: History, old_end: int, new: History, new_end: int) -> list[Change]:
    if not separator_removed(old.blocks, old_end, new.blocks, new_end):
        return []
    detail = "the blank text block between two thinking blocks was filtered out"
    path, produced = new.path(new_end), old.path(old_end - 1)
    return [Change(path, "reply_rewritten", detail, produced, True)]


def misplaced(old: History, old_end: int, new: History, new_end: int) -> Change | None:
    """The messages are all as they were, but the thinking block now stands in another turn.

    A1 [T1, text] U2 A2 [T2, text] -> A1 [T1, T2, text] U2 A2 [text]  predecessor_reordered
    """
    if _user_blocks(old, old_end) == _user_blocks(new, new_end):
        return None
    earlier = _chain(old, old_end)
    if earlier and old.links[earlier[-1]] not in new.thinking_links and new_end < old_end:
        return None  # Turns were cut from a conversation that repeats itself.
    said = old.content()
    if new.content()[: len(said)] != said:
        return None
    detail = "a thinking block was moved to another turn"
    return Change(new.path(new_end), "predecessor_reordered", detail, old.path(old_end))


def _user_blocks(history: History, end: int) -> int:
    return history.blocks.flagged(ROLE | IGNORED, USER).count(1, 0, end)


def chain_change(old: History, old_end: int, new: History, new_end: int) -> Change | None:
    """Why the thinking block at these positions fails, given that all other content is the same.

    T1 T2 T3 -> T2 T3     no change, since the oldest thinking may go
    T1 T2 T3 -> T1 T3     predecessor_missing
    T1 T2 T3 -> T2 T1 T3  predecessor_reordered
    T1 T3 -> T1 T2 T3     predecessor_reordered, since T3 was produced without T2
    """
    before, after = _chain(old, old_end), _chain(new, new_end)
    if not after:
        return _group_split(old, old_end, new, new_end) if old_end - 1 in before[-1:] else None
    chain, nearest = [old.links[at] for at in before], new.item(after[-1])
    if chain[-1:] == [nearest.block.extra]:
        return None
    if nearest.block.extra not in chain:
        detail = "a thinking block precedes it that did not when it was produced"
        return Change(nearest.path, "predecessor_reordered", detail)
    skipped = before[chain.index(nearest.block.extra) + 1]
    if (moved := new.position_of(old.links[skipped])) is not None:
        path = new.path(min(moved, new_end))
        return Change(path, "predecessor_reordered", "thinking blocks changed places")
    path = _where_it_belongs(old, range(skipped, old_end), new, range(after[-1] + 1, new_end))
    detail = "a thinking block was removed from the middle of the chain"
    return Change(path, "predecessor_missing", detail, old.path(skipped), True)


def _group_split(old: History, old_end: int, new: History, new_end: int) -> Change:
    """The oldest thinking may go, but adjacent blocks stay or go together.

    [T1, T2, text] -> [T2, text]  predecessor_missing
    """
    path = new.path(new_end)
    if new.position_of(old.links[old_end - 1]) is not None:
        return Change(path, "predecessor_reordered", "thinking blocks changed places")
    detail = "the thinking block right before it was removed"
    return Change(path, "predecessor_missing", detail, old.path(old_end - 1), True)


def _chain(history: History, end: int) -> list[int]:
    start = history.start(end)
    return [at for at in history.thinking if start <= at < end and history.counted[at]]


def _where_it_belongs(old: History, old_span: range, new: History, new_span: range) -> str:
    """The path that the missing block would have, found by counting the blocks that followed it."""
    followers = len(_content(old, old_span))
    at = [*_content(new, new_span), new_span.stop][-followers - 1 :][0]
    message, index = new.layout.indexes(at)
    ends_its_message = old.item(old_span.start + 1).message != old.item(old_span.start).message
    if ends_its_message and old.item(old_span.start).index_in_message:
        message, index = new.layout.indexes(at - 1)
        index += 1
    return block_path(message, index)


def _content(history: History, span: range) -> list[int]:
    return [at for at in span if history.bound[at]]
