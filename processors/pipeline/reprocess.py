"""Works out findings and sums again from stored spans, after an upgrade."""

from datetime import datetime

from prefixwatch.processors.pipeline.analyst import Analyst
from prefixwatch.processors.pipeline.rollup import roll_up
from prefixwatch.processors.pipeline.triage import suspect_orphans, triage
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.window import Window

SPANS_A_STEP = 50_000


def reprocess(database: Database, since: datetime) -> int:
    """Covers the spans received since then, and returns how many. Processors may keep running."""
    analyst = Analyst(database)
    windows = _windows(database, Window(None, int(since.timestamp() * 1e6), database.now()))
    total = 0
    for window in windows:
        spans, suspects, orphans = triage(database, window)
        # What had a finding before may be routine by now.
        found = database.tuples(f"""
            SELECT DISTINCT key FROM findings
            WHERE key IN (SELECT key FROM exchanges WHERE {window.sql})
        """)
        suspects |= suspect_orphans(database, window, orphans) | {key for (key,) in found}
        analyst.analyse(suspects)
        roll_up(database, window)
        total += spans
    return total


def _windows(database: Database, whole: Window) -> list[Window]:
    seconds = database.tuples(f"""
        SELECT toUnixTimestamp64Micro(min(received)) AS since,
            toUnixTimestamp64Micro(max(received)), count()
        FROM exchanges WHERE {whole.sql} GROUP BY toDateTime(received) ORDER BY since
    """)
    windows: list[Window] = []
    room = 0
    for since, until, spans in seconds:
        if room <= 0:
            windows.append(Window(None, since, until))
            room = SPANS_A_STEP
        windows[-1] = windows[-1]._replace(until=until)
        room -= spans
    return windows
