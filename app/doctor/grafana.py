"""Grafana's rules, the datasource that they read, and the contact points that they notify."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import requests
from grafana_api.grafana_api import GrafanaException

from prefixwatch.alerts.grafana.client import connect, find
from prefixwatch.alerts.grafana.rule_groups import UID_PREFIX
from prefixwatch.alerts.rules import MISMATCH, RULES
from prefixwatch.alerts.settings import check_url, is_slack
from prefixwatch.doctor import Check

Get = Callable[[str], Any]

_REFUSED = (401, 403)
_NO_ANSWER = (GrafanaException, requests.RequestException, AttributeError, KeyError, TypeError)
_CRITICAL = {rule.name for rule in RULES if rule.severity == "critical"}
_SET_A_CONTACT = (
    "Give `grafana export` or `push` a contact. For Compose, give it to deploy/init.sh."
)


def check_grafana(url: str, token: str | None) -> Iterator[Check]:
    check_url(url, "--grafana-url")
    get = partial(find, connect(url, token).api.GET)
    try:
        rules = [r for r in get("/v1/provisioning/alert-rules") if r["uid"].startswith(UID_PREFIX)]
        yield _check_rules(get, rules)
        if rules:
            yield from _check_contacts(get, rules)
    except _NO_ANSWER as error:
        if getattr(error, "status_code", None) in _REFUSED:
            fix = (
                "Set PREFIXWATCH_GRAFANA_TOKEN to the token of a service account that is an Admin."
            )
            yield Check("grafana", "fail", "it refuses the login", fix)
        else:
            found = f"no Grafana answers at that URL ({type(error).__name__})"
            yield Check("grafana", "fail", found, "Give Grafana's root URL.")


def _datasource_health(get: Get, uid: str) -> Any:
    try:
        return get(f"/datasources/uid/{uid}/health") or {}
    except GrafanaException as error:
        # Grafana gives the reason why a datasource fails with a status of 400 or 500.
        if error.status_code in _REFUSED:
            raise
        return error.response


def _check_rules(get: Get, rules: Sequence[Any]) -> Check:
    if not (main := next((rule for rule in rules if rule["title"] == MISMATCH.name), None)):
        fix = "Run `prefixwatch grafana push`, or mount what `grafana export` writes."
        return Check("grafana", "fail", f"it has no rule {MISMATCH.name}", fix)
    for rule in rules:
        if rule.get("isPaused") and rule["title"] in _CRITICAL:
            return Check("grafana", "fail", f"{rule['title']} is paused", "Resume it in Grafana.")
    health = _datasource_health(get, main["data"][0]["datasourceUid"])
    if health.get("status") != "OK":
        fix = "Check the datasource's host, user and password, and that its plugin is installed."
        found = f"its datasource fails: {health.get('message', 'there is none')}"
        return Check("grafana", "fail", found, fix)
    # A rule whose query fails keeps its last state, so nothing else would show it.
    titles = {rule["title"] for rule in rules}
    for group in get("/prometheus/grafana/api/v1/rules")["data"]["groups"]:
        for rule in group["rules"]:
            if rule["name"] in titles and rule.get("health") == "error":
                fix = "Export or push the rules with the version that the processors run."
                found = f"{rule['name']} fails: {rule.get('lastError', '')[:300]}"
                return Check("grafana", "fail", found, fix)
    return Check("grafana", "ok", f"it has {MISMATCH.name}, and reaches ClickHouse")


def _check_contacts(get: Get, rules: Sequence[Any]) -> Iterator[Check]:
    names = {routing["receiver"] for r in rules if (routing := r.get("notification_settings"))}
    if not names:
        policy = get("/v1/provisioning/policies")
        if policy.get("routes"):
            found = "alerts follow your notification policy, whose routes were not checked"
            yield Check("grafana", "warn", found, "Check that it routes them by `severity`.")
            return
        names = {policy["receiver"]}
    points = get("/v1/provisioning/contact-points")
    attempts = {
        receiver["name"]: receiver["integrations"]
        for receiver in get("/alertmanager/grafana/config/api/v1/receivers") or []
    }
    for name in sorted(names):
        own = [point for point in points if point["name"] == name]
        yield _check_contact(f"its contact point {name}", own, attempts.get(name) or [])


def _check_contact(subject: str, points: Sequence[Any], attempts: Sequence[Any]) -> Check:
    if all(map(_is_placeholder, points)):
        return Check("grafana", "fail", f"{subject} reaches nobody", _SET_A_CONTACT)
    if any(p["type"] == "webhook" and is_slack(p["settings"].get("url", "")) for p in points):
        found = f"{subject} posts a webhook's body to Slack, which refuses it"
        return Check("grafana", "fail", found, "Run `grafana export` or `push` again.")
    for attempt in attempts:
        if error := attempt.get("lastNotifyAttemptError"):
            # Grafana's error may quote the URL, which is the contact's secret.
            words = re.sub(r"https?://[^\s\"']+", "[its URL]", error)
            found = f"{subject} failed to notify {attempt['name']}: {words}"
            return Check("grafana", "fail", found, "Check its URL or key.")
    kinds = ", ".join(sorted({point["type"] for point in points}))
    # Grafana writes the year 1 for an attempt that it has not made.
    if all(attempt.get("lastNotifyAttempt", "0001").startswith("0001") for attempt in attempts):
        return Check("grafana", "skip", f"{subject} ({kinds}) has no delivery to judge it by")
    return Check("grafana", "ok", f"{subject} ({kinds}) delivered its last notification")


def _is_placeholder(point: Any) -> bool:
    """Grafana's own default contact, or the address that `init.sh` of version 0.2 made up."""
    settings = point["settings"]
    made_up = settings.get("url") == "http://alerts.invalid/"
    return bool(made_up or settings.get("addresses") == "<example@email.com>")
