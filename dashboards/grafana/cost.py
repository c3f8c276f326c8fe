"""Cache and cost: what was wasted, why, and what to fix first."""

from prefixwatch.core.server.grafana import COST
from prefixwatch.dashboards.grafana.board import DOLLARS, SHARE, Board
from prefixwatch.dashboards.grafana.sql import (
    HIT_RATE,
    PROMPT_TOKENS,
    SELECTED,
    WASTE,
    over_time,
    total,
)

_MISSED = f"({total('sum(missed_tokens)', 'cache_misses')})"
_REACHABLE = f"(sum(cache_read_tokens) + {_MISSED}) / nullIf(sum{PROMPT_TOKENS}, 0)"
_FIXES = f"""
    SELECT sum(r.wasted_usd) AS wasted_usd, service, cause,
        concat(edit, parameter) AS what_changed, place, count() AS misses,
        argMin(version, r.time) AS first_version, argMax(fix, r.time) AS latest_fix
    FROM db.cache_misses AS r WHERE {SELECTED}
    GROUP BY service, cause, what_changed, place ORDER BY wasted_usd DESC LIMIT 50
"""
_DEPLOYS = f"""
    SELECT service, version, model, requests, spend_usd, spend_usd / requests AS per_request_usd,
        hit_rate, wasted_usd
    FROM (
        SELECT service, version, model, sum(r.requests) AS requests, sum(cost_usd) AS spend_usd,
            {HIT_RATE} AS hit_rate
        FROM db.usage_rollup AS r WHERE {SELECTED} GROUP BY service, version, model
    ) AS spend LEFT JOIN (
        SELECT service, version, model, ifNull(sum(r.wasted_usd), 0) AS wasted_usd
        FROM db.cache_misses AS r WHERE {SELECTED} GROUP BY service, version, model
    ) AS waste USING (service, version, model)
    ORDER BY spend_usd DESC LIMIT 200
"""


def draw(board: Board) -> None:
    board.begin(COST, "Cache and cost", "now-7d")
    board.stat("Spend", total("sum(cost_usd)", "usage_rollup"), DOLLARS)
    board.stat("Wasted", total(WASTE, "cache_misses"), DOLLARS)
    board.stat("Cache misses", total("count()", "cache_misses"))
    board.stat("Cache hit rate", total(HIT_RATE, "usage_rollup"), SHARE)
    board.stat("Reachable hit rate", total(_REACHABLE, "usage_rollup"), SHARE)
    board.stat("Requests with no price", total("sum(unpriced_requests)", "usage_rollup"), bad=True)
    board.table("What to fix first", _FIXES)
    board.chart("Waste by cause", over_time(WASTE, "cache_misses", "cause"), DOLLARS, bars=True)
    board.chart("Hit rate by service", over_time(HIT_RATE, "usage_rollup", "service"), SHARE)
    for name in ("service", "model"):
        spend = over_time("sum(cost_usd)", "usage_rollup", name)
        board.chart(f"Spend by {name}", spend, DOLLARS, bars=True)
    board.table("Deploys", _DEPLOYS)
