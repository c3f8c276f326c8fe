"""Brings stored dollars in line with today's prices: a new price file, or a newer genai-prices."""

import logging

from prefixwatch.processors.pipeline.analyst import Analyst
from prefixwatch.processors.pipeline.pricing import outdated_rates
from prefixwatch.processors.pipeline.rollup import sum_buckets
from prefixwatch.processors.store.database import Database

log = logging.getLogger(__name__)


def reprice(database: Database) -> None:
    """Does nothing where no rate has changed. If it is interrupted, the next call finishes."""
    if not (outdated := outdated_rates(database)):
        return
    log.info("Prices have changed, so stored requests are being priced again")
    database.insert("rates", [row | {"pending": True} for row in outdated])
    database.catch_up()
    changed = "price_key IN (SELECT price_key FROM rates FINAL WHERE pending)"
    buckets = database.tuples(
        f"SELECT DISTINCT toUInt32(toStartOfFiveMinutes(time)) FROM passes WHERE {changed}"
    )
    sum_buckets(database, [start for (start,) in buckets])
    misses = database.tuples(f"""
        SELECT DISTINCT key FROM passes WHERE {changed} AND key IN (SELECT key FROM cache_misses)
    """)
    Analyst(database).analyse([key for (key,) in misses])
    database.insert("rates", outdated)
