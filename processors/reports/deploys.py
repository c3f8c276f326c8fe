"""The exact sums of each service, version and model, by which estimates are scaled and priced."""

from typing import NamedTuple

from prefixwatch.processors.prices.rates import Rates
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.spend import usage_column, usage_view
from prefixwatch.processors.store.database import Database

Key = tuple[str, str, str]
"""Service, version and model."""

_SUMMED = (
    "requests",
    "unpriced_requests",
    "prompt_tokens",
    "cache_read_tokens",
    "cache_write_5m_tokens",
    "cache_write_1h_tokens",
    "uncached_usd",
)


class Deploy(NamedTuple):
    requests: int
    unpriced: int
    prompt: int
    read: int
    written_5m: int
    written_1h: int
    missed: int
    expired: int
    """Missed for no other reason than the five-minute TTL."""
    rates: Rates | None
    """For prompt tokens, on average over its requests."""
    first: int
    last: int
    """The times, in seconds, of its first and last bucket."""


def deploys(database: Database, query: Query) -> dict[Key, Deploy]:
    view = usage_view(database, query)
    rows = database.tuples(
        f"""
        SELECT u.service, u.version, u.model, first, last, missed, expired, ratios, sums
        FROM (
            SELECT service, version, model,
                toUInt32(min(time)) AS first, toUInt32(max(time)) AS last,
                ({", ".join(f"sum({usage_column(name)})" for name in _SUMMED)}) AS sums
            FROM {view} WHERE {query.where} GROUP BY service, version, model
        ) AS u
        LEFT JOIN (
            SELECT service, version, model, sum(missed_tokens) AS missed,
                sumIf(missed_tokens, cause = 'ttl_expired' AND also = '') AS expired
            FROM cache_misses WHERE {query.where} GROUP BY service, version, model
        ) AS m ON u.service = m.service AND u.version = m.version AND u.model = m.model
        LEFT JOIN (
            SELECT model,
                argMax([cache_read / input, cache_write_5m / input, cache_write_1h / input], day)
                    AS ratios
            FROM rates FINAL WHERE input > 0 GROUP BY model
        ) AS r ON u.model = r.model
        """,
        **query.parameters,
    )
    found = {}
    for service, version, model, first, last, missed, expired, ratios, sums in rows:
        requests, unpriced, prompt, read, written_5m, written_1h, uncached_usd = sums
        rate = uncached_usd / prompt if prompt else 0
        rates = Rates(rate, 0, *(rate * ratio for ratio in ratios)) if ratios else None
        found[service, version, model] = Deploy(
            requests, unpriced, prompt, read, written_5m, written_1h, missed, expired, rates,
            first, last,
        )  # fmt: skip
    return found
