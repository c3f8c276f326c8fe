"""Reads what the pipeline's cache replay has stored for a report's range and filters."""

from collections.abc import Collection

from prefixwatch.processors.analysis.cache.cells import SCALED, Cell, Sums
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.store.database import Database

# A sampled conversation stands for others too, but shown by itself it has only its own savings.
_UNSCALED = "* REPLACE (0.0 AS variance, {})".format(
    ", ".join(f"{name} * sampled_requests / greatest(all_requests, 1) AS {name}" for name in SCALED)
)


def replayed_rows(query: Query, dimensions: Collection[str] = ()) -> str:
    """The smallest view that has every column needed, cut to the days of the range."""
    view = "replayed_by_label" if query.needs_labels(dimensions) else "replayed"
    edges = (">=", query.since), ("<=", query.until)
    days = [f"day {sign} toDate('{edge:%Y-%m-%d}')" for sign, edge in edges if edge]
    columns = _UNSCALED if "conversation" in (*query.filters, *dimensions) else "*"
    return f"(SELECT {columns} FROM {view} WHERE {' AND '.join(days) or 'true'})"


def cells(database: Database, query: Query) -> list[Cell]:
    """One for each deploy, call site and change."""
    rows = database.rows(
        f"""
        SELECT service, environment, version, model, call_site, kind, fix,
            argMax((detail, request_id), saving_usd) AS example,
            [{", ".join(f"sum({name})" for name in Sums._fields)}] AS sums
        FROM {replayed_rows(query)} WHERE {query.where}
        GROUP BY service, environment, version, model, call_site, kind, fix
        ORDER BY ALL
        """,
        **query.parameters,
    )
    for row in rows:
        row["detail"], row["request_id"] = row.pop("example")
        row["sums"] = Sums(*row["sums"])
    return [Cell(**row) for row in rows]
