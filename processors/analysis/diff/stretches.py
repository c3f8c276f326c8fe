"""The stretches in which two sides differ, drawn where a person would draw them.

Conversations repeat themselves ("continue", "OK", the same reminder), so the longest common
subsequence often matches a block with the wrong copy and cuts one edit into several.
"""

from prefixwatch.core.fingerprints.records import ASSISTANT, ROLE, THINKING_KINDS, USER, Kind
from prefixwatch.processors.analysis.diff.alignment import hunks
from prefixwatch.processors.analysis.diff.sides import Side

Stretch = tuple[range, range]
"""Indexes in the old side, and those in the new side that replace them."""


def stretches(old: Side, new: Side) -> list[Stretch]:
    found: list[Stretch] = []
    for stretch in _from_the_end(old.identities, new.identities):
        _append(found, stretch, old, new)
    for at in range(len(found)):
        found[at] = _to_message_bounds(found, at, old, new)
    if len(found) > 1 and _summary_was_renewed(found[0], found[1], old, new):
        found[:2] = [_joined(found[0], found[1])]
    if found and _opens_with_compaction(found[0], old, new):
        found[0] = _past_compaction(found[0], old, new)
    return found


def _from_the_end(old: list[int], new: list[int]) -> list[Stretch]:
    """Of two copies of a block this matches the later, since the oldest turns get cut.

    "go on" A1 "go on" A2 -> "go on" A2  the first two messages are gone, not the middle two
    """
    return [
        (range(len(old) - a.stop, len(old) - a.start), range(len(new) - b.stop, len(new) - b.start))
        for a, b in reversed(list(hunks(old[::-1], new[::-1])))
    ]


def _append(found: list[Stretch], stretch: Stretch, old: Side, new: Side) -> None:
    """Adds a stretch, joined to those before it if the blocks between are only repeats.

    a b OK c OK d -> a OK d  one removal, `b OK c`, whichever OK the alignment matched
    """
    while found:
        gap = stretch[0].start - found[-1][0].stop
        down, up = _slack(found[-1], 1, gap, old, new), _slack(stretch, -1, gap, old, new)
        if down + up < gap:
            break
        stretch = _joined(_shifted(found.pop(), gap - up), _shifted(stretch, -up))
    found.append(stretch)


def _to_message_bounds(found: list[Stretch], at: int, old: Side, new: Side) -> Stretch:
    """Slides a stretch over repeated blocks, to cover whole messages and start at a user's.

    U1 OK U2 OK U3 -> U1 OK U3  the removal is `U2 OK`, not `OK U2`
    """
    stretch = gone, _ = found[at]
    above = gone.start - (found[at - 1][0].stop if at else 0)
    below = (found[at + 1][0].start if at + 1 < len(found) else len(old)) - gone.stop
    side, span = _only_side(stretch, old, new)

    def rank(shift: int) -> tuple[int, bool, int]:
        bounds = side.starts_message(span.start + shift) + side.starts_message(span.stop + shift)
        return bounds, side.role(span.start + shift) == USER, -abs(shift)

    up, down = _slack(stretch, -1, above, old, new), _slack(stretch, 1, below, old, new)
    return _shifted(stretch, max(range(-up, down + 1), key=rank)) if up or down else stretch


def _slack(stretch: Stretch, step: int, room: int, old: Side, new: Side) -> int:
    """How far a pure removal or insertion can slide in one direction and mean the same."""
    if all(stretch):
        return 0
    side, span = _only_side(stretch, old, new)
    first, ids = span.start if step > 0 else span.start - 1, side.identities
    same = (ids[at] == ids[at + len(span)] for at in range(first, first + room * step, step))
    return next((count for count, equal in enumerate(same) if not equal), room)


def _only_side(stretch: Stretch, old: Side, new: Side) -> tuple[Side, range]:
    return (old, stretch[0]) if stretch[0] else (new, stretch[1])


def _shifted(stretch: Stretch, by: int) -> Stretch:
    gone, come = stretch
    return range(gone.start + by, gone.stop + by), range(come.start + by, come.stop + by)


def _joined(first: Stretch, second: Stretch) -> Stretch:
    return range(first[0].start, second[0].stop), range(first[1].start, second[1].stop)


def _summary_was_renewed(first: Stretch, second: Stretch, old: Side, new: Side) -> bool:
    """Whether two stretches are one new summary, parted only by its canned acknowledgement.

    summary "Understood" U3 A3 U4 -> summary' "Understood" U4  tail_kept
    """
    if first != (range(1), range(1)) or second[0].start != 2 or second[1]:
        return False
    last = min(old.history.layout.span(old.message(1)).stop, old.span.stop)
    opening = old.history.blocks.between(old.span.start, last)
    return (
        [(block.flags & ROLE, block.kind) for block in opening]
        == [(USER, Kind.TEXT), (ASSISTANT, Kind.TEXT)]
        and new.starts_message(2)
        and any(part.role == ASSISTANT for part in old.parts(second[0]))
    )


def _opens_with_compaction(stretch: Stretch, old: Side, new: Side) -> bool:
    """An on-demand compaction block may stand in for the oldest turns.

    U1 A1 U2 -> [compaction] U2  no change
    """
    gone, come = stretch
    return (
        0 in come
        and new.kind(0) == Kind.COMPACTION
        and any(old.kind(at) not in (Kind.COMPACTION, *THINKING_KINDS) for at in gone)
    )


def _past_compaction(stretch: Stretch, old: Side, new: Side) -> Stretch:
    """What is left once the block, and the messages that it summarizes, are taken out."""
    gone, come = stretch[0], stretch[1][1:]
    rewritten = sum(part.whole for part in new.parts(come))
    ends = [gone.start, *(part.stop for part in old.parts(gone) if part.whole)]
    return range(ends[max(len(ends) - 1 - rewritten, 0)], gone.stop), come
