"""Whether each service is still heard from, and whether its requests succeed.

A service that has stopped sending, or whose every call is refused, has no findings either. So the
absence of findings says nothing until this has been looked at.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from prefixwatch.core.dimensions import COARSE
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.spend import usage_view
from prefixwatch.processors.store.database import Database, integers

State = Literal["failing", "silent", "errors", "ok"]
"""The worst first."""

FEWEST_FAILURES = 3
ERROR_SHARE = 0.1
SHORTEST_SILENCE, LONGEST_PAUSE = 3600, 2 * 86400


class Service(Struct, kw_only=True):
    """One service in one environment. Counts are of the range, and times are of all time."""

    service: str
    environment: str
    state: State
    last_seen: datetime
    last_success: datetime | None
    last_failure: datetime | None
    version: str
    """The deploy that was seen last."""
    requests: int
    failed: int
    without_beta: int
    unpriced_requests: int
    provider: str = ""
    last_error: str = ""
    """Such as `401 authentication_error`."""


def services_sql(view: str, period: str, scope: str) -> str:
    """Grafana runs it too. `period` and `scope` are conditions, in which the view is called `r`.

    A service that rests every night is not silent at night, so its own pauses set the limit.
    """
    return f"""
        SELECT service, environment,
            multiIf(
                now() - last_seen > {BUCKET_SECONDS}
                    + least(greatest(2 * longest_pause, {SHORTEST_SILENCE}), {LONGEST_PAUSE}),
                'silent',
                last_success IS NULL OR (last_success < last_seen AND failed >= {FEWEST_FAILURES}),
                'failing',
                failed >= {FEWEST_FAILURES} AND failed >= {ERROR_SHARE} * requests, 'errors',
                'ok'
            ) AS state,
            last_seen, last_success, last_failure, latest AS version,
            requests, failed, without_beta, unpriced_requests
        FROM (
            WITH ({period}) AS shown
            SELECT service, environment, max(time) AS last_seen, argMax(r.version, time) AS latest,
                maxIfOrNull(time, r.failed < r.requests) AS last_success,
                maxIfOrNull(time, r.failed > 0) AS last_failure,
                sumIf(r.requests, shown) AS requests, sumIf(r.failed, shown) AS failed,
                sumIf(r.without_beta, shown) AS without_beta,
                sumIf(r.unpriced_requests, shown) AS unpriced_requests,
                3600 * arrayMax(arrayDifference(arraySort(
                    groupUniqArray(intDiv(toUInt32(time), 3600))))) AS longest_pause
            FROM {view} AS r WHERE {scope} GROUP BY service, environment
        )
    """


def list_services(database: Database, query: Query, exact: bool = True) -> list[Service]:
    """Every service that the filters have ever matched, even one with no request in the range.

    Without `exact`, which costs a second query, times are those of five-minute buckets, and
    `provider` and `last_error` are empty.
    """
    sql = services_sql(usage_view(database, query), query.period, query.scope)
    rows = database.rows(f"{sql} ORDER BY service, environment", **query.parameters)
    services = [Service(**row) for row in rows]
    if exact and services:
        _add_latest_requests(database, query, services)
    return services


def dimension_values(database: Database) -> list[dict[str, str]]:
    """Each combination of the dimensions with few values that is stored, the latest first."""
    names = ", ".join(COARSE)
    return database.rows(
        f"SELECT {names} FROM usage_rollup GROUP BY {names} ORDER BY max(time) DESC, {names}"
    )


def _add_latest_requests(database: Database, query: Query, services: Sequence[Service]) -> None:
    """Reads only the buckets in which some service was last seen, or last failed."""
    times = {time for s in services for time in (s.last_seen, s.last_failure) if time}
    starts = integers(int(time.timestamp()) for time in times)
    rows = database.tuples(
        f"""
        SELECT service, environment, max(time), argMax(provider, time),
            maxIfOrNull(time, NOT succeeded), argMaxIf((status, error_type), time, NOT succeeded)
        FROM requests WHERE toStartOfFiveMinutes(time) IN {starts} AND {query.scope}
        GROUP BY service, environment
        """,
        **query.parameters,
    )
    latest = {tuple(row[:2]): row[2:] for row in rows}
    for service in services:
        if found := latest.get((service.service, service.environment)):
            service.last_seen, service.provider, failed_at, (status, error_type) = found
            service.last_failure = failed_at or service.last_failure
            service.last_error = error_text(status, error_type)


def error_text(status: int, error_type: str) -> str:
    """A stream that broke has the status 200, and a call that got no answer has none."""
    code = str(status) if status not in (0, 200) else ""
    return " ".join(dict.fromkeys(filter(None, (code, error_type))))
