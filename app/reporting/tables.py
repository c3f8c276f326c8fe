"""Each part of a report as a flat table, and a table as CSV."""

import csv
import io
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from prefixwatch.processors.reports import model
from prefixwatch.processors.reports.model import Report
from prefixwatch.text.findings import one_line

TABLES = ("groups", "totals", "timeline", "causes", "fixes", "opportunities", "ttl", "comparison")
_FORMULA_MARKS = ("=", "+", "-", "@")


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]


def tables(report: Report) -> dict[str, Table]:
    """By the names in TABLES."""
    measures = model.Measures.__struct_fields__
    return {
        "groups": Table(
            [*report.by, *measures],
            [[*(g.group[name] for name in report.by), *_measures(g)] for g in report.groups],
        ),
        "totals": Table([*measures], [_measures(report.totals)]),
        "timeline": Table(
            ["start", *measures], [[p.start, *_measures(p)] for p in report.timeline]
        ),
        "causes": _plain(model.Cause, report.causes),
        "fixes": _plain(model.Fix, report.fixes),
        "opportunities": _plain(model.Opportunity, report.opportunities),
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
    return [
        None if row.unpriced and name.endswith("_usd") else getattr(row, name)
        for name in model.Measures.__struct_fields__
    ]


def _plain(kind: type[Struct], rows: Iterable[Struct]) -> Table:
    return Table([*kind.__struct_fields__], [[*astuple(row)] for row in rows])


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%SZ}"
    if not isinstance(value, str):
        return value
    text = one_line(value)
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(_FORMULA_MARKS)
    return f"'{text}" if is_formula else text
