"""Lines up two sequences of blocks, and says what fingerprints can of a changed one."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rapidfuzz.distance import Indel

from prefixwatch.core.fingerprints.records import THINKING_KINDS, TOOL_CALL_KINDS, Block, Kind

LINKED_KINDS = THINKING_KINDS | TOOL_CALL_KINDS

DISTINCTIVE_BYTES = 20
"""Less text than this, such as "continue" and "OK", recurs by chance."""


def hunks(old: Sequence[int], new: Sequence[int]) -> Iterator[tuple[range, range]]:
    """Each stretch that differs, as the indexes in `old` and those in `new` that replace them."""
    if old == new:
        return
    old_at = new_at = 0
    for match in Indel.opcodes(old, new).as_matching_blocks():
        if match.a > old_at or match.b > new_at:
            yield range(old_at, match.a), range(new_at, match.b)
        old_at, new_at = match.a + match.size, match.b + match.size


def pairs(
    old: Sequence[int], new: Sequence[int], *, substitute: bool = True
) -> Iterator[tuple[int | None, int | None]]:
    """Every index of both, in order, beside its counterpart or None.

    Without `substitute`, only equal values are counterparts.
    """
    old_at = new_at = 0
    for gone, come in hunks(old, new):
        yield from zip(range(old_at, gone.start), range(new_at, come.start), strict=True)
        if substitute:
            yield from zip_longest(gone, come)
        else:
            yield from zip_longest(gone, ())
            yield from zip_longest((), come)
        old_at, new_at = gone.stop, come.stop
    yield from zip(range(old_at, len(old)), range(new_at, len(new)), strict=True)


def contains(identities: list[int], run: list[int]) -> bool:
    """Whether `run` is among them, unbroken and in order."""
    return array("Q", run).tobytes() in array("Q", identities).tobytes()


def label(block: Block) -> str:
    try:
        return Kind(block.kind).name.lower()
    except ValueError:  # from a newer hook
        return "other"


def describe_edit(old: Block, new: Block) -> str:
    sizes = f"{old.size:,} -> {new.size:,} bytes"
    if old.kind != new.kind:
        return f"{label(old)} became {label(new)}, {sizes}"
    if old.kind not in LINKED_KINDS and old.extra == new.extra:
        return f"{sizes}; only digits changed: a clock or a counter"
    return sizes
