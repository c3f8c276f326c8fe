"""Each dashboard query, run on ClickHouse as Grafana's plugin would send it."""

from datetime import UTC, datetime, timedelta

import pytest

from prefixwatch.core.dimensions import COARSE
from prefixwatch.dashboards.grafana import dashboards
from prefixwatch.dashboards.grafana.sql import ALL, WASTE
from prefixwatch.processors.queries.actions import reopen, resolve, snooze
from prefixwatch.processors.queries.problems import ProblemQuery, list_problems
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import Query
from tests.support.grafana.macros import expand, field_kind, run

BOARDS = dashboards("my-source", "prefixwatch")
PANELS = {
    (uid.removeprefix("prefixwatch-"), panel["title"]): panel
    for uid, board in BOARDS.items()
    for panel in board["panels"]
}


def query(site, sql, **chosen):
    now = datetime.now(UTC)
    own = {"incident": site.incident, "problem": site.problem, "state": "unresolved"}
    variables = dict.fromkeys(COARSE, ALL) | own | chosen
    names, types, rows = run(
        site.database,
        expand(sql, now - timedelta(hours=6), now + timedelta(minutes=1), variables, 300),
    )
    return [dict(zip(names, row, strict=True)) for row in rows], list(map(field_kind, types))


def rows(site, board, title, **chosen):
    return query(site, PANELS[board, title]["targets"][0]["rawSql"], **chosen)[0]


def value(site, board, title, **chosen):
    return sum(row["value"] for row in rows(site, board, title, **chosen))


@pytest.mark.parametrize("uid", BOARDS)
def test_a_dashboard_is_valid(grafana_schemas, uid):
    assert grafana_schemas.dashboard(BOARDS[uid]) == []
    assert {panel["datasource"]["uid"] for panel in BOARDS[uid]["panels"]} == {"my-source"}


def test_a_broken_dashboard_is_not(grafana_schemas):
    board = dashboards("my-source", "prefixwatch")["prefixwatch-overview"]
    board["panels"][0]["gridPos"]["w"] = 30
    assert grafana_schemas.dashboard(board)


@pytest.mark.parametrize(("board", "title"), PANELS)
def test_a_panel_gets_the_shape_it_needs(site, board, title):
    panel = PANELS[board, title]
    sql = panel["targets"][0]["rawSql"].replace("'unexplained'", "'system_rerendered'")
    found, kinds = query(site, sql)
    assert found
    if panel["type"] == "stat":
        assert (len(found), kinds) == (1, ["number"])
    elif panel["type"] == "timeseries":
        assert kinds == ["time", "string", "number"]
    else:
        assert set(kinds) <= {"time", "string", "number"}


@pytest.mark.parametrize(
    ("board", "title", "everything", "awkward"),
    [
        ("overview", "Unresolved problems", 2, 1),
        ("overview", "Regressed", 0, 0),
        ("problem", "Failing requests", 3, 3),
        ("problem", "Failures by version", 3, 3),
        ("overview", "Rejected requests", 0, 0),
        ("overview", "Requests", 10, 5),
        ("overview", "Mismatches by cause", 3, 3),
        ("overview", "Requests by deploy", 10, 5),
        ("incident", "Failing requests", 3, 3),
        ("incident", "Most failing blocks", 2, 2),
        ("cost", "Requests with no price", 2, 0),
        ("health", "Spans processed", 10, 10),
        ("health", "Spans by processor", 10, 10),
        ("health", "Dead letters", 0, 0),
        ("health", "Dropped by hooks", 0, 0),
        ("health", "Without a cause, or not compared", 0, 0),
    ],
)
def test_counts(site, board, title, everything, awkward):
    assert value(site, board, title) == everything
    assert value(site, board, title, service=site.awkward) == awkward


@pytest.mark.parametrize(
    ("board", "title", "total"),
    [
        ("problem", "Wasted", "wasted_usd"),
        ("overview", "Wasted", "wasted_usd"),
        ("incident", "Wasted", "wasted_usd"),
        ("cost", "Wasted", "wasted_usd"),
        ("cost", "Waste by cause", "wasted_usd"),
        ("cost", "Cache hit rate", "cache_hit_rate"),
        ("cost", "Spend", "cost_usd"),
        ("cost", "Spend by service", "cost_usd"),
        ("cost", "Spend by model", "cost_usd"),
    ],
)
def test_money_agrees_with_audit(site, board, title, total):
    assert value(site, board, title) == pytest.approx(site.totals[total])
    assert site.totals[total] > 0


def test_the_cost_tables(site):
    report = build_report(site.database, Query())
    expected = [line for line in report.savings if line.saving_usd != 0]
    assert {line.measured for line in expected} == {True, False}
    fields = ("kind", "since_version", "call_site", "saving_usd", "monthly_usd")
    for row, line in zip(rows(site, "cost", "What to change"), expected, strict=True):
        assert [row[name] for name in fields] == pytest.approx([getattr(line, n) for n in fields])
    assert value(site, "cost", "Avoidable") == pytest.approx(report.totals.avoidable_usd)
    searched = value(site, "cost", "Prompts searched for savings")
    assert searched == pytest.approx(report.replayed_share, abs=1e-5)
    deploys = rows(site, "cost", "Deploys")
    assert sum(row["spend_usd"] or 0 for row in deploys) == pytest.approx(site.totals["cost_usd"])
    assert [row["model"] for row in deploys if row["spend_usd"] is None] == ["claude-new-9"]
    assert [row["version"] for row in deploys if row["wasted_usd"]] == ["2"]
    assert value(site, "cost", "Reachable hit rate") == pytest.approx(
        report.totals.reachable_hit_rate, abs=1e-4
    )


def test_the_filters_narrow_and_stay_text(site):
    assert value(site, "overview", "Requests", service=site.awkward, version="2") == 3
    assert value(site, "overview", "Requests", environment="staging") == 5
    assert value(site, "overview", "Requests", model="claude-new-9") == 2
    assert value(site, "overview", "Requests", service="x\\') OR 1=1 --") == 0


@pytest.mark.parametrize("uid", BOARDS)
def test_variables_and_deploy_markers(site, uid):
    variables = BOARDS[uid]["templating"]["list"]
    options = {
        v["name"]: [row[v["name"]] for row in query(site, v["query"])[0]]
        for v in variables
        if v["type"] == "query"
    }
    assert options == {
        "service": [site.awkward, "plain"],
        "environment": ["staging"],
        "version": ["1", "2"],
        "model": ["claude-fable-5-2", "claude-new-9"],
    }
    [annotation] = BOARDS[uid]["annotations"]["list"]
    markers, kinds = query(site, annotation["target"]["rawSql"], service=site.awkward)
    assert (len(markers), kinds) == (2, ["time", "string"])
    assert "<" not in markers[0]["text"]


def test_problems_have_the_figures_and_the_states_of_the_page(site):
    def listed(state):
        return [row["problem"] for row in rows(site, "overview", "Problems", state=state)]

    fields = ("state", "severity", "service", "cause", "requests", "wasted_usd", "call_site", "fix")
    problems = list_problems(site.database, ProblemQuery()).problems
    shown = rows(site, "overview", "Problems")
    assert [[row[name] for name in ("problem", *fields)] for row in shown] == [
        [getattr(problem, name) for name in ("id", *fields)] for problem in problems
    ]
    assert shown[0]["versions"] == "2 (3)"
    snooze(site.database, site.problem, datetime.now(UTC) + timedelta(hours=1))
    assert listed("snoozed") == [site.problem]
    resolve(site.database, site.problem)
    assert (listed("resolved"), site.problem in listed("unresolved")) == ([site.problem], False)
    reopen(site.database, site.problem)


def test_a_problem_shows_its_code_and_its_versions(site):
    lines = rows(site, "problem", "The problem and its fix, whatever the range")
    summary = {row["what"]: row["value"] for row in lines}
    assert summary["called from"] == "bot/main.py:7 in run"
    assert "Freeze `system`" in summary["fix"]
    versions = rows(site, "problem", "Versions")
    assert sorted((v["version"], v["requests"], v["own"] + v["inherited"]) for v in versions) == [
        ("1", 2, 0),
        ("2", 3, 3),
    ]


@pytest.mark.parametrize("problem", ["", "p", "x') OR 1=1 --"])
def test_text_that_is_no_problems_id_shows_nothing(site, problem):
    assert value(site, "problem", "Failing requests", problem=problem) == 0


def test_unpriced_waste_is_not_zero(site):
    sql = f"SELECT {WASTE} AS value FROM (SELECT arrayJoin(%s) AS wasted_usd) AS r"
    amounts = ("[0, NULL]", "[0.5, NULL]", "emptyArrayFloat64()")
    assert [query(site, sql % each)[0][0]["value"] for each in amounts] == [None, 0.5, 0]


def test_the_incident_shows_its_place_and_turns(site):
    assert rows(site, "problem", "The latest 100 failing requests")[0]["incident"] == site.incident
    summary = {row["what"]: row["value"] for row in rows(site, "incident", "The edit and its fix")}
    assert (summary["first changed"], summary["cause"]) == ("system", "system_rerendered")
    assert [row["place"] for row in rows(site, "incident", "Changed places")] == ["system"]
    turns = rows(site, "incident", "Turns of the conversation")
    parts = [turn["part"] for turn in turns if turn["service"] == site.awkward]
    assert sorted(parts) == ["", "dropped", "dropped", "dropped", "produced the block"]
