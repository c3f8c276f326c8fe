"""Lays out a table for a terminal."""

import unicodedata
from collections.abc import Iterable, Sequence

from prefixwatch.text.findings import one_line


def table(rows: Iterable[Sequence[str]], text_columns: int | None = None) -> list[str]:
    """The first `text_columns` are aligned left, and the rest, which hold numbers, right.

    By default all are text. Each cell is escaped, so users' text cannot break a line.
    """
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    left = len(widths) if text_columns is None else text_columns
    return [
        "  ".join(_padded(cell, widths[at], at < left) for at, cell in enumerate(row)).rstrip()
        for row in cells
    ]


def _padded(cell: str, width: int, left: bool) -> str:
    padding = " " * (width - _width(cell))
    return cell + padding if left else padding + cell


def _width(text: str) -> int:
    """In a terminal's columns: a CJK character takes two, and a combining accent none."""
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in text)
    return len(text) + wide - sum(unicodedata.combining(each) > 0 for each in text)
