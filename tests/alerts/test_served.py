"""Alerts from a running `serve`: their links, and snoozing them."""

from datetime import UTC, datetime, timedelta

import urllib3
from click.testing import CliRunner
from msgspec.structs import replace

from prefixwatch.alerts.rules import RULES
from prefixwatch.cli import main
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.queries.actions import active_snoozes
from tests.support.grafana.macros import expand
from tests.support.incidents import edited_system, healthy
from tests.support.server import eventually, feed, get, post
from tests.support.spans import otlp


def test_snoozing_a_group_and_the_links_of_a_notification(server, webhook, simulator):
    def snooze(*arguments, code=0):
        result = CliRunner().invoke(main, ["snooze", *arguments, "--server", server.url])
        assert result.exit_code == code, result.output
        return result.output

    post(server.url, otlp(edited_system(simulator, service="a&b='c'")))
    [first] = eventually(lambda: webhook.alerts)
    incident = first["labels"]["incident"]
    assert "Until 2099-01-02 00:00 UTC" in snooze(incident[:6], "--until", "2099-01-02")
    assert f"problem={first['labels']['problem']}" in snooze()
    post(server.url, otlp(edited_system(simulator, service="a&b='c'")))
    post(server.url, otlp(edited_system(simulator, service="other")))
    eventually(lambda: len(webhook.alerts) > 1)
    assert [alert["labels"]["service"] for alert in webhook.alerts[1:]] == ["other"]
    assert snooze(incident, "--end") == "Nothing is snoozed.\n"
    eventually(lambda: len(webhook.alerts) == 3)

    assert "these labels" in snooze("servce=x", "--until", "2h", code=2)
    assert "not a time" in snooze("service=x", "--until", "soon", code=2)
    assert "No incident" in snooze("nothing", "--until", "2h", code=2)
    assert urllib3.request("POST", f"{server.url}/api/snoozes?service=x&until=1d").status == 405
    assert b"<h1>PrefixBindingMismatch" in get(first["annotations"]["runbook_url"]).data
    for rule in RULES:
        assert f"<h1>{rule.name}</h1>".encode() in get(f"{server.url}/runbooks/{rule.slug}").data


def test_a_cause_that_comes_after_the_page_is_behind_its_link(server, webhook, simulator):
    *producers, failing = edited_system(simulator)
    post(server.url, otlp([failing]))
    [alert] = eventually(lambda: webhook.alerts)
    assert "the incident link will show the cause" in webhook.bodies[0]["message"]
    post(server.url, otlp(producers))
    eventually(lambda: b"system_rerendered" in get(alert["annotations"]["incident_url"]).data)


def test_a_snooze_outlasts_a_late_cause_and_can_still_be_ended(server, webhook, simulator):
    *producers, failing = edited_system(simulator)
    post(server.url, otlp([failing]))
    [alert] = eventually(lambda: webhook.alerts)
    command = ["snooze", "--server", server.url, alert["labels"]["incident"]]
    CliRunner().invoke(main, [*command, "--until", "7d"])
    feed(server.pipeline, producers)
    labels = alert["labels"] | {"cause": "system_rerendered", "place": "system"}
    assert any(snooze.covers(labels) for snooze in active_snoozes(server.database))
    assert CliRunner().invoke(main, [*command, "--end"]).output == "Nothing is snoozed.\n"


def test_reporting_off_knows_named_deployments_and_spares_foundry(own_prices, storage, simulator):
    own_prices('[names]\nsupport-prod = "claude-fable-5-1"\nlegacy-prod = "claude-opus-5"')
    callers = {
        "named": {"model": "support-prod"},
        "unchecked": {"model": "legacy-prod"},
        "foundry": {"provider": "azure.ai.foundry"},
    }
    [rule] = [rule for rule in RULES if rule.name == "ReportingOff"]
    with storage.open_for_processing() as database, Pipeline(database) as pipeline:
        for service, fields in callers.items():
            exchanges = healthy(simulator, betas=())
            feed(pipeline, [replace(each, service=service, **fields) for each in exchanges])
        now = datetime.now(UTC)
        sql = expand(rule.sql(database.name, 10), now - timedelta(days=1), now)
        assert [row["service"] for row in database.rows(sql)] == ["named"]
