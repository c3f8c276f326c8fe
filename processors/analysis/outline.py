"""An incident as two aligned strips of blocks: as produced, and as replayed."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import Mismatch
from prefixwatch.core.fingerprints import IGNORED, ROLE_NAMES, Block, Kind
from prefixwatch.processors.analysis.alignment import identity, label, pairs
from prefixwatch.processors.analysis.driver import run
from prefixwatch.processors.analysis.head_changes import system_path, tools_by_name
from prefixwatch.processors.analysis.history import History
from prefixwatch.processors.analysis.links import Links, Step
from prefixwatch.processors.analysis.origins import produced_history
from prefixwatch.processors.analysis.pool import Pool
from prefixwatch.processors.analysis.request import readable
from prefixwatch.processors.analysis.verdicts import verdicts

State = Literal["same", "changed", "removed", "added", "later"]
"""`later` blocks came after the producing exchange, so it has nothing to compare them with."""


class Cell(NamedTuple):
    path: str
    label: str
    size: int


class Row(NamedTuple):
    produced: Cell | None
    replayed: Cell | None
    state: State
    first_change: bool = False
    lost: bool = False
    """A thinking block that failed."""


def incident_outline(exchange: Exchange, mismatch: Mismatch, pool: Pool) -> list[Row]:
    """Empty if the producer is unseen or cannot be compared."""
    return run([_outline(exchange, mismatch)], pool)[0]


def format_outline(rows: Sequence[Row], context: int = 2, most: int = 16) -> str:
    """The rows around the first change and the first lost block, as a text table."""
    first = next((at for at, row in enumerate(rows) if row.first_change), 0)
    lost = next((at for at, row in enumerate(rows) if row.lost), first)
    end = next((at for at in range(first, len(rows)) if rows[at].state == "same"), len(rows))
    shown = {*range(first - context, min(end + context, first + most)), lost}
    table, last = [("", "as produced", "as replayed", "")], -1
    for at in sorted(shown & set(range(len(rows)))):
        if at > last + 1:
            table.append(("", "...", "...", ""))
        row, last = rows[at], at
        note = "<- first change" if row.first_change else "<- fails the check" if row.lost else ""
        table.append((_MARKS[row.state], _text(row.produced), _text(row.replayed), note))
    left, right = (max(len(line[column]) for line in table) for column in (1, 2))
    lines = [f"{m:1} {old:{left}} | {new:{right}} {note}".rstrip() for m, old, new, note in table]
    return "\n".join(lines) if rows else ""


_MARKS = {"same": "", "later": "", "changed": "~", "removed": "-", "added": "+"}


def _text(cell: Cell | None) -> str:
    return f"{cell.path} {cell.label}, {cell.size:,} B" if cell else ""


def _outline(exchange: Exchange, mismatch: Mismatch) -> Step[list[Row]]:
    links = Links(exchange)
    new = yield from readable(exchange, links)
    if not new or (at := new.thinking_at.get(mismatch.block_path)) is None:
        return []
    link = new.blocks[at].extra
    producer = (yield from links.producers([link])).get(link)
    old = producer and (yield from produced_history(new, producer, links))
    if not old:
        return []
    found = yield from verdicts(exchange, new, links)
    lost = {
        path for verdict in found if verdict.reason == mismatch.reason for path in verdict.paths
    }
    rows = [*_tool_rows(old, new), *_system_rows(old, new), *_message_rows(old, new, at)]
    rows = [row._replace(lost=bool(row.replayed and row.replayed.path in lost)) for row in rows]
    first = _first_change(rows, mismatch)
    return [row._replace(first_change=at == first) for at, row in enumerate(rows)]


def _first_change(rows: list[Row], mismatch: Mismatch) -> int | None:
    edit = next((edit for edit in mismatch.edits if edit.path == mismatch.first_changed), None)
    if edit is None:
        return None
    for at, row in enumerate(rows):
        for cell, path in ((row.produced, edit.produced_path), (row.replayed, edit.path)):
            if row.state != "same" and cell and f"{cell.path}.".startswith(f"{path}."):
                return at
    return None


def _row(old: tuple[Cell, Block] | None, new: tuple[Cell, Block] | None) -> Row:
    if old and new:
        same = identity(old[1]) == identity(new[1]) and old[1].kind == new[1].kind
        return Row(old[0], new[0], "same" if same else "changed")
    return Row(old and old[0], new and new[0], "removed" if old else "added")


def _tool_rows(old: History, new: History) -> Iterator[Row]:
    before, after = (
        {
            key: (Cell(f"tools.{index}", f"{label(tool)} {key[0]}", tool.size), tool)
            for key, (index, tool) in tools_by_name(history).items()
        }
        for history in (old, new)
    )
    for key in after | before:
        yield _row(before.get(key), after.get(key))


def _system_rows(old: History, new: History) -> Iterator[Row]:
    yield from _aligned(
        *(
            [(Cell(system_path(h, at), label(b), b.size), b) for at, b in enumerate(h.system)]
            for h in (old, new)
        )
    )


def _message_rows(old: History, new: History, failing: int) -> Iterator[Row]:
    end = next(
        (at for at, item in enumerate(new.items) if item.message > new.items[failing].message),
        len(new.items),
    )
    yield from _aligned(_cells(old, range(len(old.items))), _cells(new, range(end)))
    for cell, _ in _cells(new, range(end, len(new.items))):
        yield Row(None, cell, "later")


def _cells(history: History, span: range) -> list[tuple[Cell, Block]]:
    return [
        (
            Cell(item.path, f"{ROLE_NAMES.get(item.role)} {label(item.block)}", item.block.size),
            item.block,
        )
        for item in history.items[span.start : span.stop]
        if item.block.kind == Kind.TEXT or not item.block.flags & IGNORED
    ]


def _aligned(old: list[tuple[Cell, Block]], new: list[tuple[Cell, Block]]) -> Iterator[Row]:
    for i, j in pairs(*([identity(block) for _, block in side] for side in (old, new))):
        yield _row(None if i is None else old[i], None if j is None else new[j])
