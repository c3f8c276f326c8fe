"""The rules as Grafana's provisioning HTTP API takes them.

Grafana makes a label of every string column, and notifies when a label changes. So a rule runs its
query twice. A keeps only the columns that identify an alert, and decides; B keeps all, and the
annotations read it. Grafana pairs the two, because B's labels contain A's.
"""

from collections.abc import Collection
from string import Formatter

from prefixwatch.alerts.grafana.contact_points import contact_point_name
from prefixwatch.alerts.grafana.runbooks import panel_id
from prefixwatch.alerts.grafana.setup import Json, Setup
from prefixwatch.alerts.rule import DAY, HOUR, MINUTE, Rule
from prefixwatch.alerts.rules import CRITICAL_PROBLEM, MISMATCH, PROBLEM, RULES, RULES_FAILING
from prefixwatch.core.server.grafana import FOLDER, INCIDENT, RUNBOOKS, sql_target
from prefixwatch.core.server.grafana import PROBLEM as PROBLEM_DASHBOARD

UID_PREFIX = "prefixwatch-"
LONGEST_REMINDER = 5 * DAY
"""Grafana forgets a notification after this, and sends it again."""
NEVER = "300d"


def rule_groups(setup: Setup, contacts: Collection[str]) -> list[Json]:
    """A group for each interval. `contacts` are the kinds that have contact points."""
    groups: dict[int, Json] = {}
    for rule in RULES:
        if rule is CRITICAL_PROBLEM and "pagerduty" not in contacts:
            continue  # it only picks out of Problem what PagerDuty gets
        title = f"prefixwatch-{duration(rule.every)}"
        empty = {"title": title, "folderUid": FOLDER, "interval": rule.every, "rules": []}
        groups.setdefault(rule.every, empty)["rules"].append(
            _rule(rule, setup) | _routing(rule, setup, contacts) | {"ruleGroup": title}
        )
    return list(groups.values())


def duration(seconds: int) -> str:
    """As Grafana writes it back."""
    for size, unit in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m")):
        if seconds and seconds % size == 0:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def _rule(rule: Rule, setup: Setup) -> Json:
    sql = rule.sql(setup.database, setup.waste_per_hour)
    identities = f"SELECT {', '.join(rule.labels)}, value FROM (\n{sql}\n)"
    queries = [
        {
            "refId": ref_id,
            "datasourceUid": setup.datasource_uid,
            "relativeTimeRange": {"from": rule.window, "to": 0},
            "model": sql_target(text, setup.datasource_uid, "table", ref_id),
        }
        for ref_id, text in (("A", identities), ("B", sql))
    ]
    threshold = {
        "refId": "C",
        "type": "threshold",
        "datasource": {"type": "__expr__", "uid": "__expr__"},
        "expression": "A",
        "conditions": [{"evaluator": {"type": "gt", "params": [0]}}],
    }
    return {
        "uid": UID_PREFIX + rule.slug,
        "title": rule.name,
        "orgID": 1,
        "folderUID": FOLDER,
        "condition": "C",
        "for": duration(rule.pending),
        "noDataState": "OK",
        # With "Error", one failed query would notify at once, as the rule itself does.
        "execErrState": "Alerting" if rule is RULES_FAILING else "KeepLast",
        "labels": {} if "severity" in rule.labels else {"severity": rule.severity},
        "annotations": _annotations(rule),
        "data": [*queries, {"refId": "C", "datasourceUid": "__expr__", "model": threshold}],
    }


def _routing(rule: Rule, setup: Setup, contacts: Collection[str]) -> Json:
    """On the rule itself, because provisioning a policy would replace the user's whole tree."""
    receiver, wait = _receiver(rule, setup, contacts), "5s"
    # Incidents and problems are two views of the same failures. Where one has a contact, the other
    # must not fall through to the user's policy, so it fires and waits for a turn that never comes.
    if not receiver and len(rule.contacts) == 1:
        twins = [MISMATCH] if rule is PROBLEM else [PROBLEM, CRITICAL_PROBLEM]
        receivers = filter(None, (_receiver(twin, setup, contacts) for twin in twins))
        receiver, wait = next(receivers, None), NEVER
    if not receiver:
        return {}
    return {
        "notification_settings": {
            "receiver": receiver,
            "group_by": ["grafana_folder", "alertname", *rule.group_by],
            "group_wait": wait,
            "group_interval": "1m" if rule.query == "problems" else "5m",
            "repeat_interval": duration(rule.reminder or LONGEST_REMINDER),
        }
    }


def _receiver(rule: Rule, setup: Setup, contacts: Collection[str]) -> str | None:
    """A contact point of the user's own reaches people, so it gets what Slack would."""
    if setup.contact_point and "slack" in rule.contacts:
        return setup.contact_point
    return contact_point_name(rule) if set(rule.contacts) & set(contacts) else None


def _annotations(rule: Rule) -> dict[str, str]:
    dashboards = "{{ externalURL }}d/"
    templates = {name: _template(text) for name, text in rule.annotations.items()}
    if "incident" in rule.labels:
        chosen = "?from=now-30d&to=now&var-incident={{ $labels.incident }}"
        templates["incident_url"] = dashboards + INCIDENT + chosen
    if "problem" in rule.labels:
        chosen = "?from=now-30d&to=now&var-problem={{ $labels.problem }}"
        templates["problem_url"] = dashboards + PROBLEM_DASHBOARD + chosen
    # There is no B while the query fails.
    templates["summary"] += "{{ else }}Grafana cannot read prefixwatch's ClickHouse"
    guarded = {name: "{{ if $values.B }}" + text + "{{ end }}" for name, text in templates.items()}
    return guarded | {"runbook_url": f"{dashboards}{RUNBOOKS}?viewPanel={panel_id(rule)}"}


def _template(text: str) -> str:
    return "".join(
        literal + (f"{{{{ $values.B.Labels.{column} }}}}" if column else "")
        for literal, column, _, _ in Formatter().parse(text)
    )
