"""Sums `charges` by five-minute bucket.

A bucket is computed afresh from rows without duplicates, so doing it again changes nothing. An
incremental view would count each redelivery.
"""

from collections.abc import Iterable, Mapping, Sequence

from prefixwatch.core.dimensions import COARSE, LABELS
from prefixwatch.core.providers import FOUNDRY
from prefixwatch.processors.pipeline.deploys import note_deploys
from prefixwatch.processors.pipeline.pricing import add_missing_rates
from prefixwatch.processors.pipeline.sightings import supersede_extra_sightings
from prefixwatch.processors.pipeline.triage import NARROW_READ
from prefixwatch.processors.store.database import Database, chunks
from prefixwatch.processors.store.window import Window

BUCKET_SECONDS = 300

_BLANKS = {"tags": "[]", "conversation": "0"}
# Foundry refuses the beta, so its users must not be told to add it.
_TAKES_THE_BETA = f"provider != '{FOUNDRY}'"
_ADDED = [
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_5m_tokens",
    "cache_write_1h_tokens",
    "web_searches",
    "cost_usd",
    "uncached_usd",
]
SUMS = {
    "requests": "countIf(pass = 0)",
    "failed": "countIf(pass = 0 AND NOT succeeded)",
    "without_beta": f"countIf(pass = 0 AND NOT reporting_beta AND {_TAKES_THE_BETA})",
    "behavior_unset": f"countIf(pass = 0 AND mismatch_behavior = '' AND {_TAKES_THE_BETA})",
    "unpriced_requests": "uniqExactIf(key, unpriced)",
} | {name: f"sum({name})" for name in _ADDED}
"""Each column of the rollup, from `charges`."""


def roll_up(database: Database, window: Window) -> None:
    """Brings up to date every bucket that the spans of this window bear on."""
    times = supersede_extra_sightings(database, window)
    bucket = "toUInt32(toStartOfFiveMinutes(time))"
    touched = database.tuples(
        f"SELECT DISTINCT {bucket} FROM exchanges WHERE {window.sql} {NARROW_READ}"
    )
    sum_buckets(database, times.union(start for (start,) in touched))
    note_deploys(database, window.sql)


def sum_buckets(database: Database, times: Iterable[int]) -> None:
    """Computes the bucket of each of these times, in seconds."""
    for chunk in chunks(sorted({time - time % BUCKET_SECONDS for time in times}), 288):
        as_of = database.now()
        add_missing_rates(database, f"toStartOfFiveMinutes(time) IN {chunk}")
        insert_buckets(database, chunk, str(as_of), {0: COARSE, 1: LABELS})


def insert_buckets(
    database: Database, starts: list[int], as_of: str, levels: Mapping[int, Sequence[str]]
) -> None:
    """Writes a row for each bucket and level, which is a `by_label` and the labels it groups by.

    `as_of` is an expression, in microseconds. The last level has every label of the others.
    """
    labels = levels[max(levels)]
    blanks = {name: _BLANKS.get(name, "''") for name in labels}
    columns, grouped = [*labels, *SUMS], []
    for name in labels:
        kept = [level for level in levels if name in levels[level]]
        grouped.append(f"if(by_label IN {kept}, s.{name}, {blanks[name]}) AS {name}")
    # The row of zeros empties a bucket whose requests have all been superseded.
    database.command(f"""
        INSERT INTO usage_buckets
            (by_label, time, as_of, {", ".join(f"`groups.{name}`" for name in columns)})
        SELECT by_label, bucket, fromUnixTimestamp64Micro({as_of}),
            {", ".join(f"groupArrayIf({name}, requests > 0)" for name in columns)}
        FROM (
            SELECT by_label, bucket, {", ".join(grouped)},
                {", ".join(f"sum(sum_{name}) AS {name}" for name in SUMS)}
            FROM (
                SELECT toUInt32(toStartOfFiveMinutes(time)) AS bucket, {", ".join(labels)},
                    {", ".join(f"{total} AS sum_{name}" for name, total in SUMS.items())}
                FROM charges WHERE toStartOfFiveMinutes(time) IN {starts} GROUP BY ALL
                UNION ALL
                SELECT arrayJoin({starts}), {", ".join(blanks.values())}
                    {", 0" * len(SUMS)}
            ) AS s
            ARRAY JOIN {list(levels)} AS by_label
            GROUP BY ALL
        )
        GROUP BY by_label, bucket
    """)
