"""What differs in the chain of thinking blocks that leads up to one of them."""

from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints import (
    IGNORED,
    ROLE,
    THINKING_KINDS,
    USER,
    Block,
    Kind,
    bound_content,
)
from prefixwatch.core.paths import block_path
from prefixwatch.processors.analysis.history import History


def separator_removed(old: list[Block], old_at: int, new: list[Block], new_at: int) -> bool:
    """Whether a blank text block that kept this thinking apart from the one before is gone."""
    return (
        old_at > 1
        and new_at > 0
        and old[old_at - 1].kind == Kind.TEXT
        and bool(old[old_at - 1].flags & IGNORED)
        and old[old_at - 2].kind in THINKING_KINDS
        and new[new_at - 1].extra == old[old_at - 2].extra
    )


def separator_changes(old: History, old_end: int, new: History, new_end: int) -> list[Change]:
    if not separator_removed(old.blocks, old_end, new.blocks, new_end):
        return []
    detail = "the blank text block between two thinking blocks was filtered out"
    path, produced = new.items[new_end].path, old.items[old_end - 1].path
    return [Change(path, "reply_rewritten", detail, produced, True)]


def misplaced(old: History, old_end: int, new: History, new_end: int) -> Change | None:
    """The messages are all as they were, but the thinking block now stands in another turn."""
    if _user_blocks(old, old_end) == _user_blocks(new, new_end):
        return None
    if not bound_content(new.blocks).startswith(bound_content(old.blocks)):
        return None
    detail = "a thinking block was moved to another turn"
    return Change(new.items[new_end].path, "predecessor_reordered", detail, old.items[old_end].path)


def _user_blocks(history: History, end: int) -> int:
    return sum(block.flags & (ROLE | IGNORED) == USER for block in history.blocks[:end])


def chain_change(old: History, old_end: int, new: History, new_end: int) -> Change | None:
    """For the thinking block at these positions, given that all other content is the same."""
    before, after = _chain(old, old_end), _chain(new, new_end)
    if not after:
        return None
    chain, nearest = [old.blocks[at].extra for at in before], new.items[after[-1]]
    if chain[-1:] == [nearest.block.extra]:
        return None
    if nearest.block.extra not in chain:
        detail = "a thinking block precedes it that did not when it was produced"
        return Change(nearest.path, "predecessor_reordered", detail)
    skipped = before[chain.index(nearest.block.extra) + 1]
    if (moved := new.position_of(old.blocks[skipped].extra)) is not None:
        path = new.items[min(moved, new_end)].path
        return Change(path, "predecessor_reordered", "thinking blocks changed places")
    path = _where_it_belongs(old, range(skipped, old_end), new, range(after[-1] + 1, new_end))
    detail = "a thinking block was removed from the middle of the chain"
    return Change(path, "predecessor_missing", detail, old.items[skipped].path, True)


def _chain(history: History, end: int) -> list[int]:
    start, blocks = history.start(end), history.blocks
    return [at for at in history.thinking if start <= at < end and not blocks[at].flags & IGNORED]


def _where_it_belongs(old: History, old_span: range, new: History, new_span: range) -> str:
    """Counts back from the end as many content blocks as followed the missing one."""
    followers = len(_content(old, old_span))
    at = [*_content(new, new_span), new_span.stop][-followers - 1 :][0]
    message, index, _ = new.items[at]
    ends_its_message = old.items[old_span.start + 1].message != old.items[old_span.start].message
    if ends_its_message and old.items[old_span.start].index_in_message:
        message, index, _ = new.items[at - 1]
        index += 1
    return block_path(message, index)


def _content(history: History, span: range) -> list[int]:
    blocks = history.blocks
    return [
        at
        for at in span
        if blocks[at].kind not in THINKING_KINDS and not blocks[at].flags & IGNORED
    ]
