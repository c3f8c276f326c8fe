"""Each part of a report as a flat table, and a table as CSV."""

import csv
import io
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from prefixwatch.processors.analysis.cache.savings import DroppedThinking, Opportunity, Saving
from prefixwatch.processors.reports import model
from prefixwatch.processors.reports.model import Report
from prefixwatch.text.findings import one_line

TABLES = (
    *("groups", "totals", "timeline", "savings", "causes", "fixes", "opportunities", "ttl"),
    *("dropped_thinking", "comparison"),
)
# These came after 0.2.0. They go last, so that a program which counts columns keeps working.
_ADDED = ("avoidable_usd", "unpriced_misses", "unavoidable_tokens")
_FORMULA_MARKS = ("=", "+", "-", "@")


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]


def tables(report: Report) -> dict[str, Table]:
    """By the names in TABLES."""
    measures = _columns(model.Measures)
    return {
        "groups": Table(
            [*report.by, *measures],
            [[*(g.group[name] for name in report.by), *_measures(g)] for g in report.groups],
        ),
        "totals": Table([*measures], [_measures(report.totals)]),
        "timeline": Table(
            ["start", *measures], [[p.start, *_measures(p)] for p in report.timeline]
        ),
        "savings": _plain(Saving, report.savings),
        "dropped_thinking": _plain(DroppedThinking, report.dropped_thinking),
        "causes": _plain(model.Cause, report.causes),
        "fixes": _plain(model.Fix, report.fixes),
        "opportunities": _plain(Opportunity, report.opportunities),
        "ttl": _plain(model.TtlAdvice, report.ttl),
        "comparison": Table(
            ["service", *model.PerRequest.__struct_fields__],
            [
                [c.service, *astuple(side)]
                for c in report.comparison
                for side in (c.before, c.after)
            ],
        ),
    }


def as_csv(table: Table) -> str:
    output = io.StringIO()
    # Text is always quoted, so that a spreadsheet which splits at `;` or a tab keeps it whole.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in [table.columns, *table.rows])
    return output.getvalue()


def _measures(row: model.Measures) -> list[Any]:
    known = row.known._asdict()
    return [known.get(name, getattr(row, name)) for name in _columns(model.Measures)]


def _plain(kind: type[Struct], rows: Iterable[Struct]) -> Table:
    columns = _columns(kind)
    return Table(columns, [[getattr(row, name) for name in columns] for row in rows])


@cache
def _columns(kind: type[Struct]) -> list[str]:
    return sorted(kind.__struct_fields__, key=_ADDED.__contains__)


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%SZ}"
    if not isinstance(value, str):
        return value
    text = one_line(value)
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(_FORMULA_MARKS)
    return f"'{text}" if is_formula else text
