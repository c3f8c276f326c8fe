"""Chooses the blocks of an incident's outline that fit across a page."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from prefixwatch.processors.analysis.side_by_side import Row

_MOST_SHOWN = 10


class Gap(NamedTuple):
    """A run of blocks that is left out."""

    blocks: int
    changed: int
    lost: int


def strip_columns(rows: Sequence[Row]) -> list[Row | Gap]:
    """The first change and the first lost block, then neighbours, then the others that matter."""
    first = next((at for at, row in enumerate(rows) if row.first_change), 0)
    lost = [at for at, row in enumerate(rows) if row.lost]
    changed = [at for at, row in enumerate(rows) if _differs(row)]
    nearest = sorted(range(len(rows)), key=lambda at: abs(at - first))
    ranked = dict.fromkeys([*nearest[:3], *lost[:1], *changed[:4], *lost[:3], *nearest])
    shown = set(list(ranked)[:_MOST_SHOWN])
    columns: list[Row | Gap] = []
    for is_shown, group in groupby(enumerate(rows), lambda pair: pair[0] in shown):
        run = [row for _, row in group]
        if is_shown or len(run) == 1:
            columns += run
        else:
            columns.append(Gap(len(run), sum(map(_differs, run)), sum(row.lost for row in run)))
    return columns


def _differs(row: Row) -> bool:
    return row.state not in ("same", "later")
