"""Pipeline health and coverage: whether silence elsewhere can be trusted."""

from prefixwatch.core.server.grafana import HEALTH
from prefixwatch.dashboards.grafana.board import Board
from prefixwatch.dashboards.grafana.sql import IN_RANGE, SELECTED, chosen, over_time, total

_OF_SERVICE = f"{IN_RANGE} AND {chosen('service')}"
_SILENCE = "dateDiff('second', maxOrNull(r.time), now())"
_UNATTRIBUTED = f"{SELECTED} AND cause IN ('producer_unseen', 'not_comparable', 'unexplained')"
_COVERAGE = f"""
    SELECT service, version, max(r.time) AS last_seen, sum(r.requests) AS requests,
        1 - sum(without_beta) / requests AS reporting_beta_rate,
        1 - sum(behavior_unset) / requests AS behavior_set_rate,
        sum(failed) / requests AS failure_rate, sum(unpriced_requests) AS unpriced
    FROM db.usage_rollup AS r WHERE {SELECTED}
    GROUP BY service, version ORDER BY requests DESC LIMIT 200
"""


def draw(board: Board) -> None:
    board.begin(HEALTH, "Pipeline health and coverage", "now-6h")
    board.stat("Since the last heartbeat", total(_SILENCE, "pipeline_health", IN_RANGE), "s")
    board.stat("Spans processed", total("sum(spans)", "pipeline_health", IN_RANGE))
    for title, column in (
        ("Dead letters", "dead_letters"),
        ("Refused exports", "refusals"),
        ("Analysis errors", "analysis_errors"),
    ):
        board.stat(title, total(f"sum({column})", "pipeline_health", IN_RANGE), bad=True)
    board.stat("Dropped by hooks", total("sum(dropped)", "dropped_spans", _OF_SERVICE), bad=True)
    board.table("Coverage by deploy", _COVERAGE)
    spans = over_time("sum(spans)", "pipeline_health", "processor", IN_RANGE)
    board.chart("Spans by processor", spans, bars=True)
    board.chart("Lag", over_time("max(lag_seconds)", "pipeline_health", "processor", IN_RANGE), "s")
    backlog = over_time("max(backlog)", "pipeline_health", "processor", IN_RANGE)
    board.chart("Records waiting in Kafka", backlog)
    unattributed = over_time("count()", "mismatches", "cause", _UNATTRIBUTED)
    board.chart("Mismatches without a cause", unattributed, bars=True)
