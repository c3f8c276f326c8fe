"""Sends each contact a test alert."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from prefixwatch.alerts.notifier.contacts import Undelivered, contacts
from prefixwatch.alerts.notifier.evaluator import Alert
from prefixwatch.alerts.notifier.messages import alert_json, notification
from prefixwatch.alerts.rules import MISMATCH
from prefixwatch.alerts.settings import Alerting
from prefixwatch.doctor import Check

_TEST = replace(
    MISMATCH,
    annotations={
        "summary": "a test from prefixwatch doctor",
        "description": "Nothing is wrong. Alerts about mismatches will arrive here.",
    },
)


def send_test_alerts(alerting: Alerting) -> Iterator[Check]:
    labels = {"alertname": "PrefixwatchTest", "severity": "info", "service": "prefixwatch-doctor"}
    alert = Alert(labels, {"value": 1}, f"{time.time_ns():016x}", datetime.now(UTC), firing=True)
    url = (alerting.public_url or "http://127.0.0.1:4318").rstrip("/")
    body = notification('{"alertname":"PrefixwatchTest"}', [alert_json(_TEST, alert, url)], 0, url)
    if not alerting.contacts:
        fix = "Pass --webhook or --slack, or set PREFIXWATCH_PAGERDUTY_KEY."
        yield Check("alerts", "fail", "there is no contact to send a test to", fix)
    for contact in contacts(alerting):
        try:
            contact.send(body)
            if contact.kind == "pagerduty":
                contact.send(body | {"status": "resolved"})  # or the test would stay open
            yield Check("alerts", "ok", f"{contact.kind} took a test alert")
        except Undelivered as error:
            fix = "Check its URL or key, and that this machine may reach it."
            yield Check("alerts", "fail", f"{contact.kind} took no test alert: {error}", fix)
