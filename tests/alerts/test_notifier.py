"""What a webhook hears, on a clock that the test moves."""

import json
import logging
import socket
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from prefixwatch.alerts.notifier import Notifier
from prefixwatch.alerts.notifier.contacts import Undelivered
from prefixwatch.alerts.settings import Alerting
from prefixwatch.alerts.snoozes import snooze_incident
from tests.support.history import History
from tests.support.server import eventually
from tests.support.timeline import Timeline

DAY = 24 * 60
UNSEEN = {"cause": "producer_unseen", "first_changed": ""}


@pytest.fixture
def timeline(emptied, webhook, monkeypatch):
    return Timeline(emptied, Alerting(webhook=webhook.url), monkeypatch)


def incidents(webhook):
    return [alert["labels"]["incident"].partition("-")[2] for alert in webhook.alerts]


def test_only_a_new_incident_notifies(timeline, webhook):
    timeline.run(0)
    assert webhook.bodies == []
    timeline.mismatches(1, "a")
    timeline.mismatches(2, "a")
    timeline.mismatches(2.05, "b")
    timeline.mismatches(200, "a")
    timeline.run(1, 2, 2.05)
    timeline.restart()
    timeline.run(3, 100, 200)
    timeline.minute = 3 * DAY
    timeline.restart()
    timeline.run(3 * DAY, 3 * DAY + 1)
    assert incidents(webhook) == ["a", "b"]
    assert webhook.alerts[1]["annotations"]["requests"] == "3"
    assert webhook.bodies[0]["groupKey"] == webhook.bodies[1]["groupKey"]


def test_a_storm_is_a_few_notifications_that_count_everything(timeline, webhook):
    steps = [second / 60 for second in (0, 2, 4, 8, 16, 24, 32, 40, 50, 60)]
    for step, minute in enumerate(steps):
        timeline.mismatches(minute, *range(step * 1000, step * 1000 + 1000))
    timeline.run(*steps, 3, 9)
    assert len(webhook.bodies) == 4
    assert sum(len(body["alerts"]) + body["truncatedAlerts"] for body in webhook.bodies) == 10_000
    texts = webhook.bodies[-1]["commonAnnotations"]
    assert (texts["requests"], texts["incidents"]) == ("10000", "10000")
    assert "$2500.00" in webhook.bodies[-1]["message"]


def test_what_is_owed_outlasts_the_window_and_a_restart(timeline, webhook):
    webhook.status = 503
    timeline.mismatches(1, "refused")
    timeline.mismatches(30, "unseen")
    timeline.run(0, 1, 20)
    timeline.minute = 2 * DAY
    timeline.restart()
    timeline.run(2 * DAY)
    webhook.status = 200
    timeline.run(2 * DAY + 1, 2 * DAY + 2)
    assert sorted(incidents(webhook)) == ["refused", "unseen"]
    assert webhook.refused[0]["alerts"][0]["fingerprint"] in json.dumps(webhook.alerts)


def test_a_state_waits_resolves_and_can_fire_again(timeline, webhook):
    timeline.heartbeats(0, 5, 6, 11, 30, 35, lag_seconds=100)
    timeline.run(0)
    assert webhook.bodies == []
    timeline.run(5)
    timeline.restart()
    timeline.run(6, 11, 20, 30, 35)
    assert [body["status"] for body in webhook.bodies] == ["firing", "resolved", "firing"]
    assert len({alert["fingerprint"] for alert in webhook.alerts}) == 1


def test_a_default_hook_gets_one_notice(timeline, webhook):
    for day in range(9):
        timeline.usage(day * DAY, requests=1, without_beta=1, behavior_unset=1)
    timeline.run(0, 30)
    assert webhook.bodies == []
    timeline.run(61, 2 * DAY)
    timeline.restart()
    timeline.run(8 * DAY, 8 * DAY + 61)
    [alert] = webhook.alerts
    assert (alert["labels"]["alertname"], alert["labels"]["severity"]) == ("ReportingOff", "info")


def test_a_dead_contact_delays_no_other_and_its_url_is_not_logged(emptied, webhook, caplog):
    caplog.set_level(logging.INFO)
    History(emptied, datetime.now(UTC)).mismatches(-1, "a")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        slack = f"http://127.0.0.1:{unused.getsockname()[1]}/hunter2"
        with Notifier(emptied, Alerting(webhook=webhook.url, slack=slack), "http://localhost"):
            eventually(lambda: webhook.alerts and "Cannot notify slack" in caplog.text)
    assert "hunter2" not in caplog.text
    assert caplog.text.count("Cannot notify") == 1


def test_processors_that_share_a_database_share_what_was_sent(timeline, webhook, monkeypatch):
    monkeypatch.setattr(timeline.database, "embedded", False)
    timeline.restart(beside=True)
    timeline.mismatches(0, "a")
    timeline.mismatches(1, "b")
    timeline.run(0, 1)
    assert incidents(webhook) == ["a", "b"]


def test_a_body_that_is_refused_holds_up_no_other_group(timeline, webhook):
    webhook.status = 400
    timeline.mismatches(0, "a")
    timeline.mismatches(0, "b", cause="tail_kept")
    timeline.run(0)
    assert len(webhook.refused) == 2


def test_producers_a_moment_late_are_in_the_page_each_under_its_cause(timeline, webhook):
    timeline.mismatches(0, "early", cause="tail_kept")
    timeline.run(0)
    timeline.mismatches(1, "a", "b", "never", **UNSEEN)
    timeline.run(1)
    timeline.mismatches(1.005, "a")
    timeline.mismatches(1.005, "b", cause="tail_kept")
    timeline.run(1.01, 2)
    early, *late = webhook.bodies
    by_cause = {body["groupLabels"]["cause"]: body for body in late}
    assert (len(late), by_cause.keys()) == (
        3,
        {"producer_unseen", "system_rerendered", "tail_kept"},
    )
    assert by_cause["tail_kept"]["groupKey"] == early["groupKey"]
    assert by_cause["tail_kept"]["commonAnnotations"]["incidents"] == "2"
    assert by_cause["system_rerendered"]["commonLabels"]["first_changed"] == "system.0"


def test_snoozing_an_incident_that_opened_with_no_cause_spares_other_causes(timeline, webhook):
    timeline.mismatches(0, "snoozed", **UNSEEN)
    timeline.run(0, 0.1)
    timeline.mismatches(1, "snoozed")
    [(problem, incident)] = timeline.database.tuples(
        "SELECT problem, incident FROM mismatches WHERE cause = 'system_rerendered'"
    )
    snooze_incident(timeline.database, problem, incident, timeline.at(DAY))
    timeline.mismatches(2, "same", "other", **UNSEEN)
    timeline.mismatches(2.005, "same", "same at once")
    timeline.mismatches(2.005, "other", cause="tail_kept")
    timeline.run(1, 3)
    assert incidents(webhook) == ["snoozed", "other"]


def test_a_cause_that_is_refused_neither_repeats_nor_holds_up_the_others(timeline, webhook):
    timeline.mismatches(0, "a", "b", "c", **UNSEEN)
    for name, cause in zip("abc", ["tail_kept", "message_edited", "reply_rewritten"], strict=True):
        timeline.mismatches(0.005, name, cause=cause)
    delivery = timeline.notifiers[0].couriers[0].delivery
    contact = delivery.contact

    def send(body):
        if body["groupLabels"]["cause"] == "message_edited":
            raise Undelivered("no", 400)
        contact.send(body)

    delivery.contact = SimpleNamespace(kind="", rules=contact.rules, send=send)
    timeline.run(1, 2, 3)
    assert sorted(incidents(webhook)) == ["a", "c"]
    delivery.contact = contact
    timeline.run(4, 5)
    assert incidents(webhook)[2:] == ["b"]


def test_an_incident_is_counted_after_its_requests_get_another_service(timeline, webhook):
    timeline.mismatches(0, "a", key=-1, service="gateway")
    timeline.mismatches(0, "a", key=-1, as_of=timeline.stamp(0.1))
    timeline.run(1)
    [counts] = [alert["annotations"] for alert in webhook.alerts]
    assert (counts["requests"], counts["incidents"], counts["wasted_usd"]) == ("1", "1", "0.2500")


def test_a_second_edit_in_a_broken_conversation_alerts_too(timeline, webhook):
    timeline.mismatches(0, "a", request_id="req_1")
    timeline.mismatches(1, "a", cause="message_edited", first_changed="messages.2", request_id="r2")
    timeline.mismatches(2, "a", cause="message_edited", first_changed="messages.4")
    timeline.run(0, 1, 2)
    first, second = webhook.alerts
    assert (second["labels"]["cause"], incidents(webhook)) == ("message_edited", ["a", "a"])
    assert first["labels"]["problem"] != second["labels"]["problem"]
    assert second["annotations"]["incident_url"].endswith("?request=r2")


def test_a_corrected_cause_is_no_second_edit(timeline, webhook):
    timeline.mismatches(0, "a", key=-1, cause="unexplained", first_changed="")
    timeline.run(0)
    timeline.mismatches(0, "a", key=-1, as_of=timeline.stamp(1))
    timeline.run(1, 2)
    assert incidents(webhook) == ["a"]


def test_an_alert_says_whose_request_and_code_it_was(timeline, webhook):
    code = {"call_site": "app.py:39 in turn", "made_by": "Trimmer", "framework": "kit 1.0"}
    whose = {"environment": "staging", "tenant": "acme", "conversation_id": "c-1"}
    timeline.mismatches(0, "a", **code, **whose)
    timeline.run(0)
    [alert] = webhook.alerts
    names = ("severity", "environment", "tenant", "conversation")
    assert [alert["labels"][name] for name in names] == ["warning", "staging", "acme", "c-1"]
    assert "Made by: Trimmer (kit 1.0)\nCalled from: app.py:39" in webhook.bodies[0]["message"]


def test_many_services_at_once_are_one_notification_with_every_incident(timeline, webhook):
    rows = [{"service": f"s{n}", "incident": f"x-{n}"} for n in range(500)]
    common = {"reason": "prefix_binding_mismatch", "outcome": "dropped", "cause": "tail_kept"}
    timeline.findings(0, "mismatch", *(common | row for row in rows))
    timeline.run(0, 1)
    assert (len(webhook.bodies), len(set(incidents(webhook)))) == (1, 500)


def test_a_rule_runs_early_only_for_what_can_notify(timeline, webhook, monkeypatch):
    second, runs, rows = 1 / 60, [], timeline.database.rows
    timeline.mismatches(0, "a")
    timeline.run(0)

    def counting(sql):
        runs.extend([timeline.minute] * ("incident_openings" in sql))
        return rows(sql)

    monkeypatch.setattr(timeline.database, "rows", counting)
    timeline.mismatches(2 * second, "a")
    timeline.run(2 * second)
    timeline.mismatches(3 * second, "b")
    timeline.run(3 * second)
    timeline.mismatches(3.5 * second, "c")
    timeline.run(3.5 * second, 4.1 * second)
    assert incidents(webhook) == ["a", "b", "c"]
    assert runs == [3 * second, 4.1 * second]


def test_an_opening_that_shows_after_its_finding_is_told_at_once(timeline, webhook):
    database = timeline.database
    timeline.mismatches(0, "a")
    database.command("CREATE TABLE late ENGINE = Memory AS SELECT * FROM openings")
    database.command("TRUNCATE TABLE openings")
    timeline.run(0)
    database.command("INSERT INTO openings SELECT * FROM late")
    database.command("DROP TABLE late")
    assert incidents(webhook) == []
    timeline.run(1 / 60)
    assert incidents(webhook) == ["a"]
