"""Counts a request once when it was seen more than once, as on both sides of a gateway."""

from prefixwatch.processors.analysis.links import order
from prefixwatch.processors.analysis.pool import By
from prefixwatch.processors.store.database import Database, chunks
from prefixwatch.processors.store.pool import StoredPool
from prefixwatch.processors.store.triage import Window


def supersede_extra_sightings(database: Database, window: Window) -> set[int]:
    """Returns the times, in seconds, of the `usage` rows that no longer count.

    Of two processors that store sightings at once, the one that looks last sees both.
    """
    repeated = database.tuples(f"""
        SELECT value, groupUniqArray((toUInt32(time), sighting)) AS rows FROM links
        WHERE kind = {By.KEY.value} AND value IN (SELECT key FROM exchanges WHERE {window.sql})
        GROUP BY value HAVING length(rows) > 1
    """)
    times = set()
    for chunk in chunks(repeated):
        rows, pool, superseded = dict(chunk), StoredPool(database), []
        for key, sightings in pool.fetch(By.KEY, rows, outline=True).items():
            chosen = pool.sighting(max(sightings, key=lambda e: (e.behind_gateway, order(e))))
            stored = set(map(pool.sighting, sightings))
            # A span with no time of its own gets a new one with each delivery.
            own = [row for row in sorted(rows[key]) if row[1] == chosen]
            others = [row for row in rows[key] if row[1] != chosen and row[1] in stored]
            superseded += [
                {"time": time, "key": key, "sighting": sighting, "superseded": 1}
                for time, sighting in own[1:] + others
            ]
        database.insert("usage", superseded)
        times |= {row["time"] for row in superseded}
    return times
