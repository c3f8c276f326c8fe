"""Measured waste: by cause, and as a ranked list of fixes."""

from collections import defaultdict
from typing import Any

from prefixwatch.processors.analysis.cache.savings import Saving, miss_detail
from prefixwatch.processors.prices.avoidable import is_avoidable
from prefixwatch.processors.prices.totals import dollars
from prefixwatch.processors.reports.model import Cause, Fix
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.store.database import Database

MAX_FIXES = 10_000


def read_waste(database: Database, query: Query) -> tuple[list[Cause], list[Fix]]:
    """It reads misses from before the range too, to name the deploy that began each."""
    rows = database.rows(
        f"""
        WITH ({query.period}) AS shown
        SELECT service, environment, call_site, cause, edit, parameter,
            countIf(shown) AS cache_misses,
            sumIf(m.missed_tokens, shown) AS missed_tokens,
            sumIf(m.wasted_usd, shown) AS wasted_usd,
            countIf(shown AND m.wasted_usd IS NULL) AS unpriced_misses,
            argMin(version, time) AS since_version, min(time) AS first_seen,
            argMaxIf(version, time, shown) AS last_version, maxIf(time, shown) AS last_seen,
            argMaxIf((first_changed, detail, request_id, model, fix), time, shown) AS latest
        FROM cache_misses AS m WHERE {query.scope}
        GROUP BY service, environment, call_site, cause, edit, parameter HAVING cache_misses > 0
        ORDER BY service, cause, environment, call_site, edit, parameter
        """,
        **query.parameters,
    )
    by_cause = defaultdict(list)
    for row in rows:
        by_cause[row["cause"]].append(row)
    causes = [Cause(cause=cause, **_total(by_cause[cause])) for cause in sorted(by_cause)]
    return sorted(causes, key=_rank), sorted(map(_fix, rows), key=_rank)[:MAX_FIXES]


def _total(rows: list[dict[str, Any]]) -> dict[str, Any]:
    priced = [row["wasted_usd"] for row in rows if row["wasted_usd"] is not None]
    counts = ("cache_misses", "missed_tokens", "unpriced_misses")
    sums = {name: sum(row[name] for row in rows) for name in counts}
    return sums | {"wasted_usd": dollars(sum(priced)) if priced else None}


def _fix(row: dict[str, Any]) -> Fix:
    names = "first_changed", "detail", "request_id", "model", "fix"
    latest = dict(zip(names, row.pop("latest"), strict=True))
    return Fix(**row | latest | _total([row]))


def _rank(waste: Cause) -> tuple[bool, float, int]:
    return waste.wasted_usd is None, -(waste.wasted_usd or 0), -waste.missed_tokens


def as_savings(found: list[Fix]) -> list[Saving]:
    return [_as_saving(fix) for fix in found if is_avoidable(fix.cause, fix.edit)]


def _as_saving(fix: Fix) -> Saving:
    return Saving(
        kind=fix.cause,
        measured=True,
        saving_usd=fix.wasted_usd,
        requests=fix.cache_misses,
        tokens=fix.missed_tokens,
        service=fix.service,
        environment=fix.environment,
        since_version=fix.since_version,
        version=fix.last_version,
        model=fix.model,
        call_site=fix.call_site,
        request_id=fix.request_id,
        detail=miss_detail(fix.edit, fix.first_changed, fix.detail),
        fix=fix.fix,
    )
