"""The state of the whole pipeline, as its database shows it."""

from typing import Any

from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.heartbeats import HEARTBEAT_SECONDS

_HOUR = "time > now() - INTERVAL 1 HOUR"


def read_status(database: Database, probe: int = 0) -> dict[str, Any]:
    """Counts are of the last hour. `probe` is the key of a span to look for."""
    [status] = database.rows(
        f"""
        SELECT
            (SELECT count() > 0 FROM links WHERE kind = {By.KEY:d} AND value = {{probe:Int64}})
                AS probe_stored,
            (SELECT sum(requests) FROM usage_rollup WHERE {_HOUR}) AS requests,
            (SELECT sum(without_beta) FROM usage_rollup WHERE {_HOUR}) AS without_beta,
            (SELECT sum(dropped) FROM dropped_spans WHERE {_HOUR}) AS dropped_spans,
            (SELECT count() FROM mismatches WHERE {_HOUR} AND cause = 'not_comparable')
                AS not_comparable,
            (SELECT count() FROM mismatches WHERE {_HOUR} AND cause = 'producer_unseen')
                AS producer_unseen
        """,
        probe=probe,
    )
    processors = database.rows(f"""
        SELECT argMax(lag_seconds, time) AS lag_seconds, argMax(backlog, time) AS backlog
        FROM heartbeats WHERE time > now() - {3 * HEARTBEAT_SECONDS}
        GROUP BY writer HAVING NOT argMax(closed, time)
    """)
    contacts = database.tuples(f"SELECT DISTINCT contact FROM notified_until WHERE {_HOUR}")
    return status | {"processors": processors, "contacts": sorted(row[0] for row in contacts)}
