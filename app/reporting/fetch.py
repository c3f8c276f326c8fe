"""Gets a report from wherever the data is."""

from collections.abc import Sequence

import msgspec

from prefixwatch.processors.reports.model import Report
from prefixwatch.sources.source import Source


def fetch_report(
    source: Source, compare: Sequence[str] | None = None, **parameters: object
) -> Report:
    """`parameters` are those of /api/report; None leaves one out. Raises SetupError."""
    before, after = compare or (None, None)
    given = {name: str(value) for name, value in parameters.items() if value is not None}
    return msgspec.convert(source.get("/api/report", before=before, after=after, **given), Report)
