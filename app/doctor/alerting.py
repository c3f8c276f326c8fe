"""From the database to a person."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import requests

from prefixwatch.alerts.notifier.contacts import Refused, Unreachable, contacts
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
            yield Check("alerts", "ok", f"{contact.kind} took a test alert")
        except (Refused, Unreachable) as error:
            fix = "Check its URL or key, and that this machine may reach it."
            yield Check("alerts", "fail", f"{contact.kind} took no test alert: {error}", fix)


def check_grafana(url: str, token: str | None) -> Check:
    """Finds the rule that pages, and has Grafana try the datasource that it reads."""

    def get(path: str) -> Any:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        response = requests.get(f"{url.rstrip('/')}/api/{path}", headers=headers, timeout=30)
        if response.status_code in (401, 403):
            raise PermissionError
        return response.json()

    try:
        rules = get("v1/provisioning/alert-rules")
        if not (rules := [rule for rule in rules if rule["title"] == MISMATCH.name]):
            fix = "Run `prefixwatch grafana push`, or mount what `grafana export` writes."
            return Check("grafana", "fail", f"it has no rule {MISMATCH.name}", fix)
        if rules[0].get("isPaused"):
            return Check("grafana", "fail", f"{MISMATCH.name} is paused", "Resume it in Grafana.")
        health = get(f"datasources/uid/{rules[0]['data'][0]['datasourceUid']}/health")
    except PermissionError:
        fix = "Set PREFIXWATCH_GRAFANA_TOKEN to the token of a service account that is an Admin."
        return Check("grafana", "fail", "it refuses the login", fix)
    except (requests.RequestException, KeyError, TypeError) as error:
        found = f"no Grafana answers at that URL ({type(error).__name__})"
        return Check("grafana", "fail", found, "Give Grafana's root URL.")
    if health.get("status") != "OK":
        fix = "Check the datasource's host, user and password, and that its plugin is installed."
        return Check("grafana", "fail", f"its datasource fails: {health.get('message')}", fix)
    return Check("grafana", "ok", f"it has {MISMATCH.name}, and reaches ClickHouse")
