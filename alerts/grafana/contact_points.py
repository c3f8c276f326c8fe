"""Contact points. Grafana sets resolved messages per contact point, so rules share a few."""

from collections.abc import Mapping

from prefixwatch.alerts.grafana.setup import Json
from prefixwatch.alerts.rule import Rule
from prefixwatch.alerts.rules import EVERYONE, rules_for

VARIABLES = {
    "webhook": "PREFIXWATCH_WEBHOOK",
    "slack": "PREFIXWATCH_SLACK",
    "pagerduty": "PREFIXWATCH_PAGERDUTY_KEY",
}
"""Where the secret of each kind of contact comes from."""

# A group can have a hundred alerts, and the newest speaks for them.
_NEWEST = (
    "{{ $a := index .Alerts 0 }}"
    "{{ range .Alerts.Firing }}{{ if .StartsAt.After $a.StartsAt }}{{ $a = . }}{{ end }}{{ end }}"
)
_FOR_SLACK = ' | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;"'


def contact_point_name(rule: Rule) -> str:
    """Rules share one if they have the same contacts, and all or none send resolved messages."""
    names = {
        ("webhook",): "incidents",
        ("slack",): "problems",
        ("pagerduty",): "pager",
        EVERYONE: "outages",
    }
    return "prefixwatch-" + names.get(rule.contacts, "states" if rule.resolves else "events")


def integrations(secrets: Mapping[str, str], pagerduty_url: str) -> list[Json]:
    """One for each contact point and kind of contact, as the HTTP API takes them."""
    return [
        {
            "uid": f"{name}-{kind}",
            "name": name,
            "type": kind,
            "settings": _settings(kind, secret, pagerduty_url),
            "disableResolveMessage": not resolves,
        }
        for kind, secret in secrets.items()
        for name, resolves in {contact_point_name(r): r.resolves for r in rules_for(kind)}.items()
    ]


def _settings(kind: str, secret: str, pagerduty_url: str) -> Json:
    if kind == "webhook":
        return {"url": secret, "httpMethod": "POST", "title": _title(), "message": _text()}
    if kind == "slack":
        return {"url": secret, "title": _title(_FOR_SLACK), "text": _text(_FOR_SLACK)}
    return {
        "integrationKey": secret,
        "url": pagerduty_url,
        "severity": "{{ .CommonLabels.severity }}",
        "summary": _title(),
        "details": {"firing": _text()},
    }


def _title(escape: str = "") -> str:
    return (
        _NEWEST
        + "[{{ .Status | toUpper }}] {{ $a.Labels.alertname }}: "
        + ("{{ $a.Annotations.summary" + escape + " }}")
    )


def _text(escape: str = "") -> str:
    return (
        _NEWEST
        + ("{{ $a.Annotations.description" + escape + " }}")
        + "{{ if gt (len .Alerts.Firing) 1 }}\nThis is one of {{ len .Alerts.Firing }}.{{ end }}"
        + "{{ with $a.Annotations.problem_url }}\nProblem: {{ . }}{{ end }}"
        + "{{ with $a.Annotations.incident_url }}\nIncident: {{ . }}{{ end }}"
        + "\nRunbook: {{ $a.Annotations.runbook_url }}"
    )
