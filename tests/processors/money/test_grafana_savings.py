"""Grafana's list of savings, over deploys that the shared dashboard fixture does not have."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from prefixwatch.core.dimensions import COARSE
from prefixwatch.core.server.grafana import COST
from prefixwatch.dashboards.grafana import dashboards
from prefixwatch.dashboards.grafana.sql import ALL
from prefixwatch.simulator import text
from tests.support.grafana.macros import expand, run
from tests.support.money import HANDBOOK, Traffic
from tests.support.server import feed
from tests.support.spans import exchanges_of


def what_to_change(database, **chosen):
    panels = dashboards("my-source", "prefixwatch")[COST]["panels"]
    [sql] = [each["targets"][0]["rawSql"] for each in panels if each["title"] == "What to change"]
    now, variables = datetime.now(UTC), dict.fromkeys(COARSE, ALL) | chosen
    names, _, rows = run(database, expand(sql, now - timedelta(hours=6), now, variables, 300))
    return [dict(zip(names, row, strict=True)) for row in rows]


def test_a_fixed_fault_comes_last_and_no_filter_moves_a_month(database, pipeline):
    for service, version, hours_ago, fields in (
        ("shop", "1", 5, {"cache_control": None}),
        ("shop", "2", 2, {}),
        ("small", "1", 4, {"cache_control": None, "system": HANDBOOK[:9000]}),
    ):
        traffic = Traffic()
        traffic.clock.now = time.time() - hours_ago * 3600
        chat = traffic.session(**fields)
        for _ in range(5):
            chat.turn(f"To {service} {version}", [text("Yes")])
        feed(pipeline, exchanges_of(traffic.captures, service=service, version=version))
    small, fixed = what_to_change(database)
    assert (fixed["service"], fixed["fixed_in"], fixed["monthly_usd"]) == ("shop", "2", 0)
    assert small["monthly_usd"] == pytest.approx(30 * small["saving_usd"])
    assert what_to_change(database, service="small") == [small]
