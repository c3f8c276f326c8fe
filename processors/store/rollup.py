"""Sums `usage` by five-minute bucket.

A bucket is computed afresh from rows without duplicates, so doing it again changes nothing. An
incremental view would count each redelivery.
"""

from prefixwatch.processors.store.database import Database, chunks, integers
from prefixwatch.processors.store.sightings import supersede_extra_sightings
from prefixwatch.processors.store.triage import Window

BUCKET_SECONDS = 300

_GROUPS = [
    "service",
    "version",
    "model",
    "tenant",
    "tags",
    "provider",
    "regional",
    "service_tier",
    "speed",
    "inference_geo",
]
_TOKENS = [
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_5m_tokens",
    "cache_write_1h_tokens",
    "web_searches",
]
_SUMS = {
    "requests": "count()",
    "failed": "countIf(NOT succeeded)",
    "without_beta": "countIf(NOT reporting_beta)",
    "behavior_unset": "countIf(mismatch_behavior = '')",
} | {name: f"sum({name})" for name in _TOKENS}


def roll_up(database: Database, window: Window) -> None:
    """Brings up to date every bucket that the spans of this window bear on."""
    times = supersede_extra_sightings(database, window)
    bucket = "toUInt32(toStartOfFiveMinutes(time))"
    touched = database.tuples(f"SELECT DISTINCT {bucket} FROM exchanges WHERE {window.sql}")
    times.update(start for (start,) in touched)
    columns = [*_GROUPS, *_SUMS]
    for chunk in chunks(sorted({time - time % BUCKET_SECONDS for time in times}), 288):
        # Superseded rows are dropped late, so that a bucket left with none other is emptied.
        database.command(f"""
            INSERT INTO usage_buckets
                (time, as_of, {", ".join(f"`groups.{name}`" for name in columns)})
            SELECT bucket, fromUnixTimestamp64Micro({database.now()}),
                {", ".join(f"groupArrayIf({name}, NOT superseded)" for name in columns)}
            FROM (
                SELECT toStartOfFiveMinutes(time) AS bucket, superseded, {", ".join(_GROUPS)},
                    {", ".join(f"{total} AS {name}" for name, total in _SUMS.items())}
                FROM usage FINAL
                WHERE toStartOfFiveMinutes(time) IN {integers(chunk)}
                GROUP BY ALL
            )
            GROUP BY bucket
        """)
