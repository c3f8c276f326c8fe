"""On call: what is breaking, where, and since which deploy."""

from prefixwatch.core.server.grafana import OVERVIEW
from prefixwatch.dashboards.grafana.board import DOLLARS, SHARE, Board
from prefixwatch.dashboards.grafana.sql import HIT_RATE, SELECTED, WASTE, over_time, total
from prefixwatch.processors.queries.groups import incident_groups_sql, warning_groups_sql

_LATEST = f"""
    SELECT time, incident, service, version, outcome, cause, first_changed, detail, request_id
    FROM db.mismatches AS r WHERE {SELECTED} ORDER BY time DESC LIMIT 100
"""


def draw(board: Board) -> None:
    board.begin(OVERVIEW, "On call", "now-6h")
    board.stat("Incidents", total("uniqExact(incident)", "mismatches"), bad=True)
    board.stat("Mismatches", total("count()", "mismatches"), bad=True)
    board.stat("Rejected requests", total("countIf(outcome = 'rejected')", "mismatches"), bad=True)
    board.stat("Requests", total("sum(requests)", "usage_rollup"))
    board.stat("Cache hit rate", total(HIT_RATE, "usage_rollup"), SHARE)
    board.stat("Wasted", total(WASTE, "cache_misses"), DOLLARS)
    board.table("Incidents by cause and place", incident_groups_sql("db.mismatches", SELECTED))
    board.chart("Mismatches by cause", over_time("count()", "mismatches", "cause"), bars=True)
    requests = over_time("sum(requests)", "usage_rollup", "concat(service, ' ', version)")
    board.chart("Requests by deploy", requests, bars=True)
    board.table("Latest mismatches", _LATEST)
    board.table("Warnings", warning_groups_sql("db.warnings", SELECTED), height=6)
