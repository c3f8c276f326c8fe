"""The state of the whole pipeline, as its database shows it."""

from typing import Any, NamedTuple

from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.queries.contacts import contact_states
from prefixwatch.processors.store.damage import parts_set_aside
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
            (SELECT uniqExact(key) FROM failures WHERE {_HOUR} AND cause = 'not_comparable')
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
    states = contact_states(database)
    return status | {
        "processors": processors,
        "contact_states": states,
        # Servers are upgraded first, and the `doctor` of 0.2.0 needs this key.
        "contacts": [state.contact for state in states],
        "troubles": [trouble._asdict() for trouble in troubles(database)],
    }


class Trouble(NamedTuple):
    """Each field is one or more whole sentences."""

    what: str
    fix: str


def troubles(database: Database) -> list[Trouble]:
    """What the running processors say is wrong with storage, and what was lost in the last day."""
    [(failing, low, free, damaged, expired)] = database.tuples(f"""
        SELECT arraySort(groupUniqArrayArrayIf(failing, running)), maxIf(low, running),
            minIf(free, low AND running), maxIf(damaged, running), sum(expired)
        FROM (
            SELECT argMax(failing, time) AS failing, argMax(disk_low, time) AS low,
                argMax(disk_free_bytes, time) AS free, argMax(damaged_parts, time) AS damaged,
                sum(expired_records) AS expired,
                max(time) > now() - {3 * HEARTBEAT_SECONDS} AND NOT argMax(closed, time) AS running
            FROM heartbeats WHERE time > now() - INTERVAL 1 DAY GROUP BY writer
        )
    """)
    found = []
    if failing:
        found.append(Trouble(f"A processor fails at {', '.join(failing)}.", "Its log says why."))
    if low:
        fix = "Free some space, or restart with a shorter --retention-days."
        found.append(Trouble(f"The database's disk has only {free >> 20:,} MiB free.", fix))
    if damaged:
        what = f"Damaged data has been set aside, in {damaged} of the database's parts."
        fix = (
            "Check the disk. Then `prefixwatch restore` a backup, or run `prefixwatch process "
            f"--reprocess 520w` to work out lost findings. Then delete "
            f"{', '.join(parts_set_aside(database)) or 'the detached parts'}."
        )
        found.append(Trouble(what, fix))
    if expired:
        what = f"In the last day, Kafka deleted {expired:,} records before they were read."
        found.append(Trouble(what, "Keep processors running, or raise the topic's retention."))
    return found
