"""Notifications, in the shape of Grafana's webhook."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import msgspec

from prefixwatch.alerts.notifier.evaluator import Alert
from prefixwatch.alerts.rule import Rule
from prefixwatch.core.causes import PRODUCER_UNSEEN

Json = dict[str, Any]


def alert_json(rule: Rule, alert: Alert, public_url: str) -> Json:
    annotations = {name: text.format_map(alert.row) for name, text in rule.annotations.items()}
    annotations["runbook_url"] = f"{public_url}/runbooks/{rule.slug}"
    # A problem with no cause yet is gone once its incidents get one.
    if (problem := alert.labels.get("problem")) and alert.labels.get("cause") != PRODUCER_UNSEEN:
        annotations["problem_url"] = f"{public_url}/problems/{problem}"
    if incident := alert.row.get("incident"):
        # An incident may have several edits, and the request tells which one this is.
        request = urlencode({"request": alert.row["request_id"]}) * bool(alert.row["request_id"])
        annotations["incident_url"] = f"{public_url}/incidents/{incident}?{request}".rstrip("?")
    page = annotations.get("problem_url", f"{public_url}/")
    page = annotations["incident_url"] if "incident" in alert.labels else page
    return {
        "status": "firing",
        "labels": alert.labels,
        "annotations": annotations,
        "startsAt": alert.began,
        "endsAt": "0001-01-01T00:00:00Z",
        "fingerprint": alert.fingerprint,
        "values": {"A": alert.row["value"]},
        "valueString": f"[ var='A' value={alert.row['value']} ]",
        "generatorURL": page,
        "silenceURL": "",
        "dashboardURL": "",
        "panelURL": "",
    }


def resolved(alerts: list[Json], now: float) -> list[Json]:
    ended = datetime.fromtimestamp(now, UTC)
    return [alert | {"status": "resolved", "endsAt": ended} for alert in alerts]


def notification(group_key: str, alerts: list[Json], unlisted: int, public_url: str) -> Json:
    """The first alert speaks for the group."""
    status, texts = alerts[0]["status"], alerts[0]["annotations"]
    group = msgspec.json.decode(group_key)
    count = f":{len(alerts) + unlisted}" if status == "firing" else ""
    pages = [f"{name}: {url}" for name, url in links(texts).items()]
    return {
        "receiver": "prefixwatch",
        "status": status,
        "alerts": alerts,
        "groupLabels": group,
        "commonLabels": _common([alert["labels"] for alert in alerts]),
        "commonAnnotations": _common([alert["annotations"] for alert in alerts]),
        "externalURL": public_url,
        "version": "1",
        "groupKey": group_key,
        "truncatedAlerts": unlisted,
        "orgId": 1,
        "title": f"[{status.upper()}{count}] {group['alertname']}: {texts['summary']}",
        "state": "alerting" if status == "firing" else "ok",
        "message": "\n".join([texts["description"], *pages]),
    }


def links(annotations: Json) -> dict[str, str]:
    names = {"Problem": "problem_url", "Incident": "incident_url", "Runbook": "runbook_url"}
    return {title: annotations[name] for title, name in names.items() if name in annotations}


def _common(mappings: list[dict[str, str]]) -> dict[str, str]:
    return dict(sorted(set.intersection(*(set(mapping.items()) for mapping in mappings))))
