"""Pipeline health and coverage: whether silence elsewhere can be trusted."""

from typing import get_args

from prefixwatch.core.causes import UNATTRIBUTED
from prefixwatch.core.dimensions import COARSE
from prefixwatch.core.server.grafana import HEALTH
from prefixwatch.dashboards.grafana.board import Board
from prefixwatch.dashboards.grafana.sql import IN_RANGE, SELECTED, chosen, over_time, total
from prefixwatch.processors.queries.services import State, services_sql

_OF_SERVICE = f"{IN_RANGE} AND {chosen('service')}"
_SILENCE = "dateDiff('second', maxOrNull(r.time), now())"
_UNATTRIBUTED = f"{SELECTED} AND type != 'cache_miss' AND cause IN {UNATTRIBUTED}"
_COVERAGE = f"""
    SELECT service, environment, version, max(r.time) AS last_seen, sum(r.requests) AS requests,
        1 - sum(without_beta) / requests AS reporting_beta_rate,
        1 - sum(behavior_unset) / requests AS behavior_set_rate,
        sum(failed) / requests AS failure_rate, sum(unpriced_requests) AS unpriced
    FROM db.usage_rollup AS r WHERE {SELECTED}
    GROUP BY service, environment, version ORDER BY requests DESC
"""
SERVICES = services_sql("db.usage_rollup", IN_RANGE, chosen(*COARSE))
_SERVICES = f"""
    SELECT state, service, environment, version, last_seen, requests, failed, last_success
    FROM ({SERVICES}) ORDER BY indexOf({list(get_args(State))}, state), failed DESC, service
"""
_PROCESSORS = f"""
    SELECT processor, max(r.time) AS last_seen,
        arrayStringConcat(argMax(failing, r.time), ', ') AS failing_at,
        if(argMax(disk_low, r.time), 'low', '') AS disk,
        round(argMax(disk_free_bytes, r.time) / 1073741824, 1) AS free_gib,
        argMax(damaged_parts, r.time) AS damaged, sum(expired_records) AS expired_in_kafka
    FROM db.pipeline_health AS r WHERE {IN_RANGE} GROUP BY processor ORDER BY last_seen DESC
"""
_CONTACTS = f"""
    SELECT contact, if(error = '', 'ok', 'failing') AS state, error, failing_since
    FROM db.contact_states AS r FINAL WHERE {IN_RANGE} ORDER BY contact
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
    board.table("Services", _SERVICES, height=12)
    board.table("Processors and their disks", _PROCESSORS, height=6, width=14)
    board.table("The notifier's contacts", _CONTACTS, height=6, width=10)
    board.table("Coverage by deploy", _COVERAGE)
    spans = over_time("sum(spans)", "pipeline_health", "processor", IN_RANGE)
    board.chart("Spans by processor", spans, bars=True)
    board.chart("Lag", over_time("max(lag_seconds)", "pipeline_health", "processor", IN_RANGE), "s")
    backlog = over_time("max(backlog)", "pipeline_health", "processor", IN_RANGE)
    board.chart("Records waiting in Kafka", backlog)
    unattributed = over_time("count()", "failures", "cause", _UNATTRIBUTED)
    board.chart("Without a cause, or not compared", unattributed, bars=True)
