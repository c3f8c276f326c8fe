"""The blocks of an incident, as produced and as replayed, as a table for a terminal."""

from collections.abc import Sequence

from prefixwatch.processors.analysis.side_by_side import Cell, Row
from prefixwatch.text.table import table

_CONTEXT, _MOST_CHANGED = 2, 16
_MARKS = {"same": "", "later": "", "changed": "~", "removed": "-", "added": "+"}


def side_by_side_text(rows: Sequence[Row]) -> str:
    """Shows the rows around the first change, and the first lost block."""
    if not rows:
        return ""
    first = next((at for at, row in enumerate(rows) if row.first_change), 0)
    lost = next((at for at, row in enumerate(rows) if row.lost), first)
    end = next((at for at in range(first, len(rows)) if rows[at].state == "same"), len(rows))
    shown = {*range(first - _CONTEXT, min(end + _CONTEXT, first + _MOST_CHANGED)), lost}
    lines, last = [("", "as produced", "| as replayed", "")], -1
    for at in sorted(shown & set(range(len(rows)))):
        if at > last + 1:
            lines.append(("", "...", "| ...", ""))
        row, last = rows[at], at
        note = "<- first change" if row.first_change else "<- fails the check" if row.lost else ""
        lines.append((_MARKS[row.state], _text(row.produced), f"| {_text(row.replayed)}", note))
    return "\n".join(table(lines))


def _text(cell: Cell | None) -> str:
    return f"{cell.path} {cell.label}, {cell.size:,} B" if cell else ""
