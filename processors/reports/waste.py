"""Measured waste: by cause, and as a ranked list of fixes."""

from prefixwatch.processors.advice.cache_fixes import fix_for
from prefixwatch.processors.analysis.cache.savings import Saving, miss_detail
from prefixwatch.processors.prices.avoidable import is_avoidable
from prefixwatch.processors.reports.model import Cause, Fix
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.store.database import Database

MAX_FIXES = 10_000


def causes(database: Database, query: Query) -> list[Cause]:
    rows = database.tuples(
        f"""
        SELECT cause, count(), sum(missed_tokens) AS tokens, round(sum(wasted_usd), 9) AS wasted,
            countIf(wasted_usd IS NULL)
        FROM cache_misses WHERE {query.where}
        GROUP BY cause ORDER BY wasted DESC NULLS LAST, tokens DESC, cause
        """,
        **query.parameters,
    )
    return [
        Cause(
            cause=cause,
            cache_misses=count,
            missed_tokens=tokens,
            wasted_usd=wasted,
            unpriced_misses=unpriced,
        )
        for cause, count, tokens, wasted, unpriced in rows
    ]


def fixes(database: Database, query: Query) -> list[Fix]:
    """It reads misses from before the range too, to name the deploy that began each."""
    rows = database.rows(
        f"""
        WITH ({query.period}) AS shown
        SELECT service, environment, call_site, cause, edit, parameter,
            countIf(shown) AS cache_misses,
            sumIf(m.missed_tokens, shown) AS missed_tokens,
            round(sumIf(m.wasted_usd, shown), 9) AS wasted_usd,
            countIf(shown AND m.wasted_usd IS NULL) AS unpriced_misses,
            argMin(version, time) AS since_version, min(time) AS first_seen,
            argMaxIf(version, time, shown) AS last_version, maxIf(time, shown) AS last_seen,
            argMaxIf((first_changed, detail, request_id, model), time, shown) AS latest
        FROM cache_misses AS m WHERE {query.scope}
        GROUP BY service, environment, call_site, cause, edit, parameter HAVING cache_misses > 0
        ORDER BY wasted_usd DESC NULLS LAST, missed_tokens DESC, service, cause LIMIT {MAX_FIXES}
        """,
        **query.parameters,
    )
    for row in rows:
        row["first_changed"], row["detail"], row["request_id"], row["model"] = row.pop("latest")
    return [Fix(**row, fix=fix_for(row["cause"], row["edit"])) for row in rows]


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
