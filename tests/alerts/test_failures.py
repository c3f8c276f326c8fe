"""Alerts still arrive, and the trouble shows, when a contact, a rule or the disk fails."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from prefixwatch.alerts.notifier import evaluator
from prefixwatch.alerts.settings import Alerting
from prefixwatch.serving.server import run_server
from tests.support.cli import cli
from tests.support.incidents import edited_system
from tests.support.server import eventually, get, post
from tests.support.spans import otlp
from tests.support.timeline import Timeline


class _Revoked(BaseHTTPRequestHandler):
    """Answers as Slack does for a hook that was removed, and repeats the URL as some proxies do."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(f"no_service\nat {self.path}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def revoked():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Revoked) as server:
        server.status, server.url = 404, f"http://127.0.0.1:{server.server_port}/B0/hunter2"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def told(webhook, rule):
    return [body for body in webhook.bodies if body["groupLabels"]["alertname"] == rule]


def test_a_contact_that_refuses_shows_everywhere(storage, webhook, revoked, simulator, caplog):
    with run_server(storage, alerting=Alerting(webhook=webhook.url, slack=revoked.url)) as server:
        post(server.url, otlp(edited_system(simulator)))
        [body] = eventually(lambda: told(webhook, "ContactFailing"), 60)
        eventually(lambda: b"no_service" in get(f"{server.url}/api/status").data)
        metrics = get(f"{server.url}/metrics").data.decode()
        doctor = cli("doctor", "--server", server.url, code=1, PREFIXWATCH_ENDPOINT=server.url)
        for text in (body["title"], metrics, doctor, get(server.url).data.decode()):
            assert "it answered 404: no_service" in text
            assert "hunter2" not in text + caplog.text
        assert 'prefixwatch_contact_failing{contact="slack"} 1.0' in metrics
        revoked.status = 200
        eventually(lambda: b"no_service" not in get(f"{server.url}/api/status").data)


def test_pagerduty_hears_of_a_contact_only_if_its_failure_lasts(
    database, webhook, revoked, monkeypatch
):
    revoked.status = 503
    alerting = Alerting(webhook=revoked.url, pagerduty_key="key", pagerduty_url=webhook.url)
    timeline = Timeline(database, alerting, monkeypatch)
    timeline.mismatches(0, "a", environment="staging")
    timeline.run(0, 0.5)
    assert webhook.bodies == []
    timeline.run(1.1)
    revoked.status = 200
    timeline.run(2)
    trigger, resolve = webhook.bodies
    assert (trigger["payload"]["severity"], resolve["event_action"]) == ("warning", "resolve")


def test_a_rule_that_fails_silences_no_other(database, webhook, monkeypatch):
    timeline = Timeline(database, Alerting(webhook=webhook.url), monkeypatch)
    database.command("DROP VIEW incident_openings")
    timeline.mismatches(0, "a")
    timeline.heartbeats(0, dead_letters=1)
    timeline.run(0, 3)
    assert [body["title"] for body in webhook.bodies] == [
        "[FIRING:1] PipelineDropping: prefixwatch is losing data: dead_letters in processors",
        "[FIRING:1] RulesFailing: prefixwatch cannot run the alert rule PrefixBindingMismatch",
    ]
    assert timeline.metrics.get_sample_value("prefixwatch_rules_failing") == 1


def test_marks_that_cannot_be_read_delay_nothing_and_alarm_nobody(database, webhook, monkeypatch):
    monkeypatch.setattr(evaluator, "MARKS_SQL", "SELECT throwIf(true)")
    timeline = Timeline(database, Alerting(webhook=webhook.url), monkeypatch)
    timeline.mismatches(1, "a")
    timeline.run(1, 2, 5)
    assert [alert["labels"]["alertname"] for alert in webhook.alerts] == ["PrefixBindingMismatch"]


def test_a_rule_that_read_a_stale_replica_runs_again_soon(database, webhook, monkeypatch):
    monkeypatch.setattr(database, "lag_seconds", 0.5)
    timeline = Timeline(database, Alerting(webhook=webhook.url), monkeypatch)
    timeline.run(0)
    timeline.mismatches(1, "a")
    with monkeypatch.context() as stale:
        fresh = database.rows
        stale.setattr(database, "rows", lambda sql: fresh(sql) if "sumDistinctIf" in sql else [])
        timeline.run(1)
    assert not webhook.alerts
    timeline.run(1 + 1 / 60)
    assert len(webhook.alerts) == 1


def test_a_ledger_that_cannot_be_saved_silences_and_repeats_nothing(database, webhook, monkeypatch):
    timeline = Timeline(database, Alerting(webhook=webhook.url), monkeypatch)
    database.command("ALTER TABLE notifications ADD CONSTRAINT full CHECK false")
    timeline.mismatches(0, "a")
    timeline.mismatches(0, "b", outcome="unreported")
    timeline.run(0, 1)
    assert len(webhook.bodies) == 2
    database.command("ALTER TABLE notifications DROP CONSTRAINT full")
    timeline.run(1.5)
    timeline.restart()
    timeline.run(2)
    assert len(webhook.bodies) == 2


def test_a_full_disk_notifies_even_if_nothing_can_be_read_or_written(
    database, webhook, monkeypatch
):
    def full(*_, **__):
        raise OSError("No space left on device")

    timeline = Timeline(database, Alerting(slack=webhook.url), monkeypatch)
    monkeypatch.setattr(database, "client", full)
    [notifier] = timeline.notifiers
    notifier.watch(lambda: {"failing": ["storing"]}, lambda: {"storing": "the disk is full"})
    for timeline.minute in (0, 0.5):
        notifier.couriers[0].run()
    [body] = webhook.bodies
    assert "fails at storing" in body["text"]
    assert "the disk is full" in str(body["blocks"])


def test_a_restart_does_not_say_that_a_contact_works_again(database, webhook, revoked, monkeypatch):
    timeline = Timeline(database, Alerting(webhook=webhook.url, slack=revoked.url), monkeypatch)
    timeline.mismatches(0, "a")
    timeline.run(0, 0.1, 0.2)
    timeline.restart()
    timeline.run(0.3, 0.4, 1)
    assert [body["status"] for body in told(webhook, "ContactFailing")] == ["firing"]
