"""What the pipeline did not get, read or compare in a range, and so cannot vouch for."""

from msgspec import Struct

from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.store.database import Database


class Losses(Struct, kw_only=True):
    dropped_spans: int
    """By hooks and proxies. Of the filters, only `service` applies."""
    dead_letters: int
    analysis_errors: int
    """These two are of the whole pipeline, whatever the filters."""
    producer_unseen: int
    not_comparable: int
    """Requests, whether the API reported a mismatch in them or they only have the warning."""


def read_losses(database: Database, query: Query) -> Losses:
    service = "service = {service:String}" if "service" in query.filters else "true"
    [row] = database.rows(
        f"""
        SELECT * FROM (
            SELECT sum(dropped) AS dropped_spans FROM dropped_spans
            WHERE {query.period} AND {service}
        ) AS hooks, (
            SELECT sum(h.dead_letters) AS dead_letters, sum(h.analysis_errors) AS analysis_errors
            FROM pipeline_health AS h WHERE {query.period}
        ) AS processors, (
            SELECT countIf(cause = 'producer_unseen') AS producer_unseen,
                uniqExactIf(key, cause = 'not_comparable') AS not_comparable
            FROM failures WHERE {query.where}
        ) AS analysis
        """,
        **query.parameters,
    )
    return Losses(**row)
