"""When each deploy ran within a report's range, and which models have no price."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from prefixwatch.processors.analysis.cache.calendar import Calendar, Run
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.spend import usage_view
from prefixwatch.processors.store.database import Database


class Deploys(NamedTuple):
    calendar: Calendar
    seconds: int
    """From the first request that the report shows to the last."""
    unpriced_models: list[str]


def deploys(database: Database, query: Query) -> Deploys:
    shown = database.tuples(
        f"""
        SELECT service, environment, version, toUInt32(min(time)), toUInt32(max(time)),
            sum(requests), groupUniqArrayIf(model, unpriced_requests > 0)
        FROM {usage_view(database, query)} WHERE {query.where}
        GROUP BY service, environment, version
        """,
        **query.parameters,
    )
    everything: Sequence[Sequence[Any]] = [row[:5] for row in shown]
    # The calendar ignores the filters, or they would move the dollars a month.
    if query.filters or query.compare:
        everything = database.tuples(f"""
            SELECT service, environment, version, toUInt32(min(time)), toUInt32(max(time))
            FROM usage_rollup WHERE {query.period} GROUP BY service, environment, version
        """)
    requests = {tuple(deploy): count for *deploy, _, _, count, _ in shown}
    runs: dict[tuple[str, str], dict[str, Run]] = defaultdict(dict)
    for service, environment, version, first, last in everything:
        runs[service, environment][version] = Run(
            first, last, requests.get((service, environment, version), 0)
        )
    end = max((last + BUCKET_SECONDS for *_, last in everything), default=0)
    times = [time for *_, first, last, _, _ in shown for time in (first, last + BUCKET_SECONDS)]
    return Deploys(
        Calendar(runs, end),
        max(times, default=0) - min(times, default=0),
        sorted({model for *_, models in shown for model in models}),
    )
