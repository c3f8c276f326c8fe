"""Notifications, in the shape of Grafana's webhook."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from prefixwatch.alerts.notifier.evaluator import Alert
from prefixwatch.alerts.rule import Rule

Json = dict[str, Any]


def alert_json(rule: Rule, alert: Alert, public_url: str) -> Json:
    annotations = {name: text.format_map(alert.row) for name, text in rule.annotations.items()}
    annotations["runbook_url"] = f"{public_url}/runbooks/{rule.slug}"
    if incident := alert.labels.get("incident"):
        annotations["incident_url"] = f"{public_url}/incidents/{incident}"
    return {
        "status": "firing",
        "labels": alert.labels,
        "annotations": annotations,
        "startsAt": alert.began,
        "endsAt": "0001-01-01T00:00:00Z",
        "fingerprint": alert.fingerprint,
        "values": {"A": alert.row["value"]},
        "valueString": f"[ var='A' value={alert.row['value']} ]",
        "generatorURL": annotations.get("incident_url", f"{public_url}/"),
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
    names = {"Incident": "incident_url", "Runbook": "runbook_url"}
    return {title: annotations[name] for title, name in names.items() if name in annotations}


def _common(mappings: list[dict[str, str]]) -> dict[str, str]:
    return dict(sorted(set.intersection(*(set(mapping.items()) for mapping in mappings))))
