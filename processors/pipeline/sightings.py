"""Counts a request once when it was seen more than once, as on both sides of a gateway."""

from typing import Any

from prefixwatch.processors.analysis.gateway import caller_labels, caller_of, counted, nearest
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.pipeline.triage import NARROW_READ
from prefixwatch.processors.store.database import Database, chunks, integers
from prefixwatch.processors.store.pool import StoredPool
from prefixwatch.processors.store.window import Window

_RELABELLED, _SUPERSEDED = 1, 2

Row = dict[str, Any]


def supersede_extra_sightings(database: Database, window: Window) -> set[int]:
    """Keeps the usage seen nearest the API, under the caller's labels.

    Returns the times, in seconds, of the `usage` rows that have changed. Of two processors that
    store sightings at once, the one that looks last sees both.
    """
    repeated = database.tuples(f"""
        SELECT value, groupUniqArray((toUInt32(time), sighting)) AS rows FROM links
        WHERE kind = {By.KEY.value} AND value IN (SELECT key FROM exchanges WHERE {window.sql})
        GROUP BY value HAVING length(rows) > 1 {NARROW_READ}
    """)
    times = set()
    for chunk in chunks(repeated):
        rows, pool, revised = dict(chunk), StoredPool(database), []
        labels = {}
        for key, sightings in pool.fetch(By.KEY, rows, outline=True).items():
            kept = counted(sightings)
            chosen, stored = pool.sighting(kept), set(map(pool.sighting, sightings))
            # A span with no time of its own gets a new one with each delivery.
            own = [row for row in sorted(rows[key]) if row[1] == chosen]
            others = [row for row in rows[key] if row[1] != chosen and row[1] in stored]
            revised += [
                {"time": time, "key": key, "sighting": sighting, "revision": _SUPERSEDED}
                for time, sighting in own[1:] + others
            ]
            if own and len(sightings) > 1:
                live = nearest(sightings)
                labels[own[0][0], key, chosen] = caller_labels(live, caller_of(sightings) or live)
        revised += _relabelled(database, labels) if labels else []
        database.insert("usage", revised)
        times |= {row["time"] for row in revised}
    if times:
        database.catch_up()
    return times


def _relabelled(database: Database, labels: dict[tuple[int, int, int], Row]) -> list[Row]:
    """Gives `usage` rows their new labels, which are keyed by time, key and sighting."""
    rows = database.rows(f"""
        SELECT * EXCEPT (time, day), toUInt32(time) AS second FROM usage FINAL
        WHERE time IN {integers({time for time, _, _ in labels})}
            AND key IN {integers(key for _, key, _ in labels)} AND revision < {_SUPERSEDED}
    """)
    revised = []
    for row in rows:
        time = row.pop("second")
        if found := labels.get((time, row["key"], row["sighting"])):
            revised.append(row | found | {"time": time, "revision": _RELABELLED})
    return revised
