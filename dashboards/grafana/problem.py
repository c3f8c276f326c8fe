"""One problem: its state and fix, the code that made it, and the deploys and tenants it hits."""

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable

from prefixwatch.core.server.grafana import PROBLEM
from prefixwatch.dashboards.grafana.board import DOLLARS, Board
from prefixwatch.dashboards.grafana.sql import (
    SELECTED,
    WASTE,
    WHOSE_CODE,
    facts,
    over_time,
    total,
    variable,
)

# An id is `p` and the key in hex. The key is stored, so comparing it is much cheaper.
_IS_IT = f"problem_key = reinterpretAsUInt64(reverse(unhex(substring({variable('problem')}, 2))))"
_COUNTED = f"r.{_IS_IT} AND {SELECTED}"

_SUMMARY = facts(
    {
        "state": "concat(state, if(resolved_in = '', '', ', fixed in '), resolved_in)",
        "snoozed until": "ifNull(toString(toDateTime(snoozed_until)), '')",
        "what": "concat(kind, ': ', cause, if(place = '', '', ' at '), place)",
        "where": "trimBoth(concat(service, ' ', environment))",
        "what changed": "trimBoth(concat(first_changed, ' ', detail))",
        **WHOSE_CODE,
        "fix": "concat(rollout_advice, fix)",
        "for now": "for_now",
        "first seen": "concat(toString(toDateTime(first_seen)), ' UTC ', first_version)",
        "last seen": "concat(toString(toDateTime(last_seen)), ' UTC')",
        "example request": "request_id",
    },
    f"""(
        SELECT * FROM (SELECT * FROM db.problems WHERE {_IS_IT}) AS p, (
            SELECT first_changed, detail, fix, for_now, request_id,
                made_by, call_site, producer_call_site, framework
            FROM db.failures WHERE {_IS_IT} ORDER BY own DESC, time DESC LIMIT 1
        ) AS example
    )""",
)
_VERSIONS = f"""
    SELECT version, sum(sent) AS requests, sum(failed_here) AS own, sum(handed_on) AS inherited,
        sum(refused) AS rejected, max(seen) AS last_seen
    FROM (
        SELECT version, toInt64(r.requests) AS sent, 0 AS failed_here, 0 AS handed_on,
            0 AS refused, r.time AS seen
        FROM db.usage_rollup AS r WHERE {SELECTED} AND (service, environment) IN (
            SELECT service, environment FROM db.failures WHERE {_IS_IT} LIMIT 1
        )
        UNION ALL
        SELECT version, 0, toUInt8(r.own), toUInt8(NOT r.own), toUInt8(outcome = 'rejected'),
            toDateTime(r.time)
        FROM db.failures AS r WHERE {_COUNTED}
    )
    GROUP BY version ORDER BY min(seen) DESC
"""
_TENANTS = f"""
    SELECT tenant, uniqExact(key) AS requests, countIf(outcome = 'rejected') AS rejected,
        uniqExact(conversation) AS conversations, {WASTE} AS wasted_usd
    FROM db.failures AS r WHERE {_COUNTED}
    GROUP BY tenant ORDER BY rejected DESC, requests DESC LIMIT 100
"""
_LATEST = f"""
    SELECT time, incident, version, if(own, 'own', 'inherited') AS failure, outcome, tenant,
        conversation, first_changed, detail, wasted_usd, request_id
    FROM db.failures AS r WHERE {_COUNTED} ORDER BY time DESC LIMIT 100
"""


def draw(board: Board) -> None:
    board.dashboard.with_variable(TextBoxVariable("problem").label("Problem"))
    board.begin(PROBLEM, "Problem", "now-7d")
    board.table("The problem and its fix, whatever the range", _SUMMARY, height=12)
    for title, value in (
        ("Failing requests", "uniqExact(key)"),
        ("Rejected requests", "countIf(outcome = 'rejected')"),
        ("Conversations", "uniqExact(conversation)"),
    ):
        board.stat(title, total(value, "failures", _COUNTED), bad=True, width=6)
    board.stat("Wasted", total(WASTE, "failures", _COUNTED), DOLLARS, width=6)
    series = "concat(version, if(own, ' own', ' inherited'))"
    board.chart(
        "Failures by version", over_time("count()", "failures", series, _COUNTED), bars=True
    )
    board.table("Versions", _VERSIONS, height=8, width=12)
    board.table("The 100 tenants that it hits most", _TENANTS)
    board.table("The latest 100 failing requests", _LATEST, height=12)
