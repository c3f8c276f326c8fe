"""Reports as pandas DataFrames."""

import os
import warnings
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from prefixwatch.core import settings
from prefixwatch.reporting.fetch import fetch_report
from prefixwatch.reporting.tables import tables
from prefixwatch.sources.source import Source
from prefixwatch.sources.storage import Storage

if TYPE_CHECKING:
    from pandas import DataFrame


def report_frames(
    *,
    since: str | date | None = None,
    until: str | date | None = None,
    by: str | Sequence[str] | None = None,
    compare: tuple[str, str] | None = None,
    limit: int | None = None,
    server: str | None = None,
    data: str | os.PathLike[str] | None = None,
    clickhouse: str | None = None,
    database: str | None = None,
    **filters: str,
) -> dict[str, "DataFrame"]:
    """What `prefixwatch report` gives, as one DataFrame for each of its tables.

    The keys are groups, totals, timeline, savings, causes, fixes, opportunities, ttl,
    dropped_thinking and comparison. The arguments are the command's options, and the same
    environment variables apply. Raises SetupError if an argument is wrong or the data cannot be
    reached.
    """
    from pandas import DataFrame  # or `from prefixwatch import *` would need the server extra

    if not (server or data or clickhouse):
        server, data, clickhouse = map(settings.read, ("SERVER", "DATA", "CLICKHOUSE"))
    storage = Storage(
        Path(data) if data else None, clickhouse, database or settings.read("DATABASE")
    )
    report = fetch_report(
        Source(storage, server),
        compare,
        since=since,
        until=until,
        by=by if by is None or isinstance(by, str) else ",".join(by),
        limit=limit,
        **filters,
    )
    if report.truncated:
        warnings.warn(f"Only the first {len(report.groups):,} groups fit `limit`.", stacklevel=2)
    frames = {}
    for name, (columns, rows) in tables(report).items():
        dollars = {column: "float64" for column in columns if column.endswith("_usd")}
        frames[name] = DataFrame(rows, columns=columns).astype(dollars)
    return frames
