"""When each deploy ran within a report's range, and which models have no price."""

from typing import NamedTuple

from prefixwatch.processors.analysis.cache.savings import Calendar
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.spend import usage_view
from prefixwatch.processors.store.database import Database


class Deploys(NamedTuple):
    calendar: Calendar
    unpriced_models: list[str]


def deploys(database: Database, query: Query) -> Deploys:
    rows = database.tuples(
        f"""
        SELECT service, version, toUInt32(min(time)), toUInt32(max(time)),
            groupUniqArrayIf(model, unpriced_requests > 0)
        FROM {usage_view(database, query)} WHERE {query.where} GROUP BY service, version
        """,
        **query.parameters,
    )
    starts = {(service, version): first for service, version, first, _, _ in rows}
    end = max((last + BUCKET_SECONDS for _, _, _, last, _ in rows), default=0)
    return Deploys(
        Calendar(starts, end), sorted({model for *_, models in rows for model in models})
    )
