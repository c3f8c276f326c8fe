"""An incident as two aligned strips of blocks: as produced, and as replayed."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import Mismatch
from prefixwatch.core.fingerprints.records import ROLE_NAMES, Kind
from prefixwatch.processors.analysis.binding.verdicts import verdicts
from prefixwatch.processors.analysis.diff.alignment import label, pairs
from prefixwatch.processors.analysis.diff.head_changes import system_path, tools_by_name
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Lookup, Step
from prefixwatch.processors.analysis.lookup.origins import produced_history
from prefixwatch.processors.analysis.lookup.pool import By, Pool
from prefixwatch.processors.analysis.lookup.rounds import run
from prefixwatch.processors.analysis.request import readable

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


class _Entry(NamedTuple):
    cell: Cell
    kind: int
    identity: int


def side_by_side(exchange: Exchange, mismatch: Mismatch, pool: Pool) -> list[Row]:
    """Empty if the producer is unseen or cannot be compared."""
    return run(_rows(exchange, mismatch), pool)


def _rows(exchange: Exchange, mismatch: Mismatch) -> Step[list[Row]]:
    links = Links(exchange)
    new = yield from readable(exchange, links)
    if not new or (at := new.thinking_at(mismatch.block_path)) is None:
        return []
    # Where a new edit was named in a broken conversation, its producer made a later block.
    named = yield Lookup(By.KEY, [mismatch.producer_key], outline=True)
    made = [link for each in named.get(mismatch.producer_key, ()) for link in each.reply_links]
    if new.links[at] not in made:
        at = max(filter(None, map(new.position_of, made)), default=at)
    link = new.links[at]
    producer = yield from links.producer(link)
    old = producer and (yield from produced_history(new, producer, links))
    if not old:
        return []
    found = yield from verdicts(exchange, new, links)
    lost = {
        path for verdict in found if verdict.reason == mismatch.reason for path in verdict.paths
    }
    rows = [
        *_tool_rows(old, new),
        *_aligned(_system(old), _system(new)),
        *_message_rows(old, new, at),
    ]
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


def _row(old: _Entry | None, new: _Entry | None) -> Row:
    if old and new:
        same = (old.identity, old.kind) == (new.identity, new.kind)
        return Row(old.cell, new.cell, "same" if same else "changed")
    return Row(old and old.cell, new and new.cell, "removed" if old else "added")


def _tool_rows(old: History, new: History) -> Iterator[Row]:
    before, after = _tools(old), _tools(new)
    for key in after | before:
        yield _row(before.get(key), after.get(key))


def _tools(history: History) -> dict[tuple[str, int], _Entry]:
    ids = history.tools.digests_with_roles()
    return {
        key: _Entry(Cell(f"tools.{at}", f"{label(tool)} {key[0]}", tool.size), tool.kind, ids[at])
        for key, (at, tool) in tools_by_name(history).items()
    }


def _system(history: History) -> list[_Entry]:
    ids = history.system.digests_with_roles()
    return [
        _Entry(Cell(system_path(history, at), label(block), block.size), block.kind, ids[at])
        for at, block in enumerate(history.system)
    ]


def _message_rows(old: History, new: History, failing: int) -> Iterator[Row]:
    end = new.layout.span(new.layout.message(failing)).stop
    yield from _aligned(_messages(old, range(len(old.blocks))), _messages(new, range(end)))
    for entry in _messages(new, range(end, len(new.blocks))):
        yield Row(None, entry.cell, "later")


def _messages(history: History, span: range) -> list[_Entry]:
    entries = []
    for at in span:
        item = history.item(at)
        if item.block.kind == Kind.TEXT or history.counted[at]:
            name = f"{ROLE_NAMES.get(item.role)} {label(item.block)}"
            cell = Cell(item.path, name, item.block.size)
            entries.append(_Entry(cell, item.block.kind, history.identities[at]))
    return entries


def _aligned(old: list[_Entry], new: list[_Entry]) -> Iterator[Row]:
    for i, j in pairs(*([entry.identity for entry in side] for side in (old, new))):
        yield _row(None if i is None else old[i], None if j is None else new[j])
