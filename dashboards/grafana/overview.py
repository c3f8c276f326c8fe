"""On call: the problems, in the same states as the page and the notifier see them."""

from typing import get_args

from grafana_foundation_sdk.builders.dashboard import CustomVariable
from grafana_foundation_sdk.models.dashboard import VariableOption

from prefixwatch.core.server.grafana import OVERVIEW
from prefixwatch.dashboards.grafana.board import DOLLARS, Board
from prefixwatch.dashboards.grafana.health import SERVICES
from prefixwatch.dashboards.grafana.sql import SELECTED, WASTE, over_time, total, variable
from prefixwatch.processors.queries.problem_model import Severity, State

_UNRESOLVED = "state IN ('open', 'regressed')"
_CHOSEN_STATE = (
    f"{variable('state')} = 'all' OR {variable('state')} = state"
    f" OR ({variable('state')} = 'unresolved' AND {_UNRESOLVED})"
)
_WITH_FAILURES = f"problem_key IN (SELECT problem_key FROM db.failures AS r WHERE {SELECTED})"

_PROBLEMS = f"""
    SELECT problem, state, severity, service, environment, cause, place, kind,
        f.failed AS requests, f.refused AS rejected, f.waste AS wasted_usd, f.latest AS last_seen,
        arrayStringConcat(arrayMap(
            pair -> concat(pair.1, ' (', toString(pair.2), ')'),
            arrayReverseSort(pair -> pair.2, arrayZip(f.by_version.1, f.by_version.2))
        ), ', ') AS versions,
        f.maker AS made_by, f.site AS call_site, concat(rollout_advice, f.advice) AS fix
    FROM (
        SELECT problem_key, uniqExact(key) AS failed, countIf(outcome = 'rejected') AS refused,
            {WASTE} AS waste, max(r.time) AS latest, sumMap([toString(version)], [1]) AS by_version,
            argMax(made_by, r.time) AS maker, argMax(call_site, r.time) AS site,
            argMax(fix, r.time) AS advice
        FROM db.failures AS r WHERE {SELECTED} GROUP BY problem_key
    ) AS f JOIN db.problems AS p USING (problem_key)
    WHERE {_CHOSEN_STATE}
    ORDER BY {_UNRESOLVED} DESC, indexOf({list(get_args(Severity))}, severity),
        indexOf({list(get_args(State))}, state), f.refused DESC, f.waste DESC, f.failed DESC
"""
_LATEST = f"""
    SELECT time, problem, incident, service, environment, version, outcome, cause, first_changed,
        detail, tenant, request_id
    FROM db.mismatches AS r WHERE {SELECTED} ORDER BY time DESC LIMIT 100
"""


def draw(board: Board) -> None:
    board.begin(OVERVIEW, "Problems", "now-24h")
    options = ["unresolved", *get_args(State), "all"]
    board.dashboard.with_variable(
        CustomVariable("state")
        .label("State")
        .values(",".join(options))
        .options([VariableOption(text=name, value=name) for name in options])
        .current(VariableOption(text=options[0], value=options[0]))
    )
    for title, which in (
        ("Unresolved problems", _UNRESOLVED),
        ("Regressed", "state = 'regressed'"),
    ):
        board.stat(title, total("count()", "problems", f"{which} AND {_WITH_FAILURES}"), bad=True)
    board.stat("Rejected requests", total("countIf(outcome = 'rejected')", "failures"), bad=True)
    unwell = f"SELECT countIf(state IN ('failing', 'silent')) AS value FROM ({SERVICES})"
    board.stat("Services failing or silent", unwell, bad=True)
    board.stat("Requests", total("sum(requests)", "usage_rollup"))
    board.stat("Wasted", total(WASTE, "cache_misses"), DOLLARS)
    board.table("Problems", _PROBLEMS, height=14)
    board.chart("Mismatches by cause", over_time("count()", "mismatches", "cause"), bars=True)
    requests = over_time("sum(requests)", "usage_rollup", "concat(service, ' ', version)")
    board.chart("Requests by deploy", requests, bars=True)
    board.table("The latest 100 mismatches", _LATEST)
