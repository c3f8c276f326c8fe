"""Picks, in SQL, the few new requests that need the analysis."""

from collections.abc import Collection
from typing import NamedTuple

from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.store.database import Database, chunks, integers
from prefixwatch.processors.store.window import Window

RECENT_SECONDS = 900
NARROW_READ = """SETTINGS max_threads = 1, optimize_move_to_prewhere = 0,
    local_filesystem_read_method = 'pread', max_read_buffer_size_local_fs = 8192,
    use_query_condition_cache = 0, compile_expressions = 0, join_algorithm = 'hash'"""
"""Settings for reading a few small columns of new exchanges, which lie between big ones on disk."""


class Triage(NamedTuple):
    spans: int
    suspects: set[int]
    """Keys to analyse now."""
    orphans: set[int]
    """Keys with nothing reported, whose predecessor is not among recent requests."""


def triage(database: Database, window: Window) -> Triage:
    """Looks for predecessors only among recent requests, so it stays fast as the database grows."""
    [(spans, usual_time)] = database.tuples(f"""
        SELECT count(), quantileExact(0.1)(toUInt32(time)) FROM exchanges WHERE {window.sql}
        {NARROW_READ}
    """)
    if not spans:
        return Triage(0, set(), set())
    suspects = _woken(database, window)
    since = max(usual_time - RECENT_SECONDS, 0)
    picked = _not_routine(database, window.sql, f"time >= toDateTime({since})")
    suspects |= {key for key, orphan in picked if not orphan}
    return Triage(spans, suspects, {key for key, _ in picked} - suspects)


def suspect_orphans(database: Database, window: Window, orphans: Collection[int]) -> set[int]:
    """Searches all stored requests for their predecessors, and returns those still not routine."""
    return {
        key
        for chunk in chunks(orphans, 4000)
        for key, _ in _not_routine(database, f"{window.sql} AND key IN {integers(chunk)}", "true")
    }


def _not_routine(database: Database, fresh: str, earlier: str) -> list[tuple[int, bool]]:
    """Gives each key, and whether it is picked only because its predecessor was not found.

    This is the SQL twin of analysis/routine.py, and test_triage.py has a case for each clause.
    """
    rows = database.tuples(f"""
        SELECT key, NOT reported AND p.sightings = 0
        FROM (
            SELECT key, previous_link, continues_thread,
                if(empty(iterations), cache_read_tokens, least(cache_read_tokens,
                    toInt64OrZero(splitByChar(',', iterations[1])[5]))) AS first_read,
                toUInt32(prefix_digest) AS prefix,
                toUInt32(cityHash64(concat(model, organization))) AS model_hash,
                status = 200 AND error_type = '' AS succeeded, reported
            FROM exchanges WHERE {fresh}
        ) AS fresh
        LEFT JOIN (
            SELECT value, 1 + (min(sighting) != max(sighting)) AS sightings,
                any(full_digest) AS digest, any(model) AS model_hash, any(cached_tokens) AS cached
            FROM links
            WHERE kind = {By.REPLY.value} AND {earlier}
                AND value IN (SELECT previous_link FROM exchanges WHERE {fresh})
            GROUP BY value
        ) AS p ON previous_link = p.value
        WHERE reported OR previous_link != 0 AND NOT (
            p.sightings = 1
            AND (continues_thread OR prefix = p.digest)
            AND fresh.model_hash = p.model_hash
            AND (NOT succeeded OR first_read >= p.cached)
        )
        {NARROW_READ}
    """)
    return [(key, bool(orphan)) for key, orphan in rows]


def _woken(database: Database, window: Window) -> set[int]:
    """The earlier requests that await a new one, and the new ones that continue a stale request."""
    matches = database.tuples(f"""
        SELECT DISTINCT key, if(key = 0, value, 0) FROM awaits
        WHERE (value, kind) IN (
            SELECT value, toUInt8(if(slot <= 2, 4 - slot, 1)) FROM exchanges
            ARRAY JOIN arrayConcat([key, previous_link], reply_links) AS value,
                range(1, length(reply_links) + 3) AS slot
            WHERE {window.sql} AND value != 0
        )
        {NARROW_READ}
    """)
    keys = {key for key, _ in matches if key}
    for chunk in chunks(link for key, link in matches if not key):
        successors = f"{window.sql} AND previous_link IN {integers(chunk)} {NARROW_READ}"
        keys.update(
            key for (key,) in database.tuples(f"SELECT key FROM exchanges WHERE {successors}")
        )
    return keys
