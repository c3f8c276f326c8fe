"""Cache and cost: what to change first, and where the money went."""

from prefixwatch.core.dimensions import COARSE
from prefixwatch.core.server.grafana import COST
from prefixwatch.dashboards.grafana.board import DOLLARS, SHARE, Board
from prefixwatch.dashboards.grafana.sql import (
    HIT_RATE,
    IN_RANGE,
    PROMPT_TOKENS,
    SELECTED,
    SPEND,
    WASTE,
    chosen,
    over_time,
    total,
)
from prefixwatch.processors.analysis.cache.calendar import (
    DAY_SECONDS,
    EXPECTED_FAULTS,
    MONTH_DAYS,
    STOPPED_SECONDS,
)
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS
from prefixwatch.processors.prices.avoidable import AVOIDABLE

_FIXABLE = f"{SELECTED} AND {AVOIDABLE}"
_MISSED = f"({total('sum(missed_tokens)', 'cache_misses', _FIXABLE)})"
_FURTHER = f"({total('sum(further_tokens)', 'replayed')})"
_REACHABLE = (
    f"least((sum(cache_read_tokens) + {_MISSED} + {_FURTHER}) / nullIf(sum{PROMPT_TOKENS}, 0), 1)"
)
_AVOIDABLE = (
    f"SELECT ({total(WASTE, 'cache_misses', _FIXABLE)})"
    f" + ({total('sum(further_usd)', 'replayed')}) AS value"
)
_REPLAYED = (
    f"least(({total('sum(replayed_tokens)', 'replayed')}) / nullIf(sum{PROMPT_TOKENS}, 0), 1)"
)
# Each service's versions, as (first request, last request, requests shown, version).
_RUNS = f"""
    SELECT service, environment, groupArray((opened, closed, shown, version)) AS runs,
        max(max(closed)) OVER () + {BUCKET_SECONDS} AS ended
    FROM (
        SELECT service, environment, version, toUInt32(min(r.time)) AS opened,
            toUInt32(max(r.time)) AS closed, sumIf(r.requests, {chosen(*COARSE)}) AS shown
        FROM db.usage_rollup AS r WHERE {IN_RANGE} GROUP BY service, environment, version
    ) GROUP BY service, environment
"""
# This follows processors/analysis/cache/calendar.py, so that the figures are those of a report.
_SAVINGS = f"""
    WITH arrayFirst(run -> run.4 = first_version, runs).1 AS began,
        arrayFirst(run -> run.4 = last_version, runs) AS latest,
        arrayFilter(run -> run.1 > latest.1 AND run.3 > 0, runs) AS later,
        arraySum(run -> run.3 * (run.1 BETWEEN began AND latest.1), runs) AS earlier_requests,
        latest.1 > 0 AND arrayExists(run -> run.2 >= latest.2 + {STOPPED_SECONDS}, later)
            AND affected * arraySum(run -> run.3, later) >= {EXPECTED_FAULTS} * earlier_requests
            AS is_fixed
    SELECT multiIf(is_fixed, 0, began = 0, NULL, saved * {MONTH_DAYS} / pace_days) AS monthly_usd,
        greatest((ended - began) / {DAY_SECONDS}, 1) AS pace_days,
        if(is_fixed, arraySort(later)[1].4, '') AS fixed_in,
        saved AS saving_usd, service, environment, s.kind AS kind, s.fix AS change, call_site,
        first_version AS since_version, seen AS detail, affected AS requests, example AS request_id
    FROM (
        SELECT service, environment, call_site, kind, fix, sum(r.saving_usd) AS saved,
            round(sum(r.requests)) AS affected, argMin(version, r.time) AS first_version,
            argMax(version, r.time) AS last_version,
            argMax(r.detail, r.time) AS seen, argMax(r.request_id, r.time) AS example
        FROM db.savings AS r WHERE {SELECTED}
        GROUP BY service, environment, call_site, kind, fix HAVING saved > 0 OR saved IS NULL
    ) AS s LEFT JOIN ({_RUNS}) AS d USING (service, environment)
    ORDER BY is_fixed, monthly_usd DESC, saving_usd DESC
"""
_DEPLOY = ", ".join(COARSE)
_DEPLOYS = f"""
    SELECT {_DEPLOY}, requests, spend_usd, spend_usd / requests AS per_request_usd, hit_rate,
        if(misses = 0, 0, wasted) AS wasted_usd
    FROM (
        SELECT {_DEPLOY}, sum(r.requests) AS requests, {SPEND} AS spend_usd, {HIT_RATE} AS hit_rate
        FROM db.usage_rollup AS r WHERE {SELECTED} GROUP BY {_DEPLOY}
    ) AS spend LEFT JOIN (
        SELECT {_DEPLOY}, count() AS misses, {WASTE} AS wasted
        FROM db.cache_misses AS r WHERE {SELECTED} GROUP BY {_DEPLOY}
    ) AS waste USING ({_DEPLOY})
    ORDER BY spend_usd DESC
"""


def draw(board: Board) -> None:
    board.begin(COST, "Cache and cost", "now-7d")
    board.stat("Avoidable", _AVOIDABLE, DOLLARS)
    board.stat("Prompts searched for savings", total(_REPLAYED, "usage_rollup"), SHARE)
    board.stat("Spend", total(SPEND, "usage_rollup"), DOLLARS, width=3)
    board.stat("Wasted", total(WASTE, "cache_misses"), DOLLARS, width=3)
    board.stat("Cache hit rate", total(HIT_RATE, "usage_rollup"), SHARE, width=3)
    board.stat("Reachable hit rate", total(_REACHABLE, "usage_rollup"), SHARE, width=3)
    board.stat("Requests with no price", total("sum(unpriced_requests)", "usage_rollup"), bad=True)
    board.table("What to change", _SAVINGS, height=12)
    board.chart("Waste by cause", over_time(WASTE, "cache_misses", "cause"), DOLLARS, bars=True)
    board.chart("Hit rate by service", over_time(HIT_RATE, "usage_rollup", "service"), SHARE)
    for name in ("service", "model"):
        spend = over_time("sum(cost_usd)", "usage_rollup", name)
        board.chart(f"Spend by {name}", spend, DOLLARS, bars=True)
    board.table("Deploys", _DEPLOYS)
