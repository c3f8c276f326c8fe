"""Grafana's alerting as it is documented: provisioning, evaluation, states and notifications."""

import re
from collections import defaultdict
from datetime import timedelta

import yaml

from tests.support.grafana.macros import expand, field_kind, run

EXTERNAL_URL = "https://grafana.example/"
MISSING_EVALUATIONS = 2
_FAILED = frozenset()
"""The labels of the alert that stands for a failed query."""


def read_provisioning(folder, section, environment):
    """With variables expanded where Grafana expands them. An unset one is an error here."""

    def expanded(value, key=None):
        if key in ("model", "annotations"):
            return value
        if isinstance(value, dict):
            return {name: expanded(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(expanded, value))
        if isinstance(value, str):
            return re.sub(r"\$(\$|\w+)", lambda match: ({"$": "$"} | environment)[match[1]], value)
        return value

    [path] = (folder / section).glob("*.yaml")
    return expanded(yaml.safe_load(path.read_text()))


def seconds(duration):
    return timedelta(
        seconds=int(duration[:-1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[duration[-1]]
    )


class AlertRule:
    """One provisioned rule. Each call of `evaluate` is one evaluation, at any later time."""

    def __init__(self, database, provisioning, title):
        [self._rule] = [
            r for g in provisioning["groups"] for r in g["rules"] if r["title"] == title
        ]
        self._database, self._routing = database, self._rule["notification_settings"]
        [point] = [
            p for p in provisioning["contactPoints"] if p["name"] == self._routing["receiver"]
        ]
        self._resolves = not point["receivers"][0]["disableResolveMessage"]
        self._instances, self._notified = {}, {}
        self.notifications = []
        """The firing alerts of each. A resolved notification has none."""

    @property
    def firing(self):
        return [alert for alert in self._instances.values() if alert["state"] == "Alerting"]

    def evaluate(self, now):
        """Returns the rule's state."""
        *queries, condition = self._rule["data"]
        assert condition["refId"] == self._rule["condition"]
        try:
            results = {query["refId"]: self._series(query, now) for query in queries}
        except OSError:
            return self._fail(now)
        self._instances.pop(_FAILED, None)
        [threshold] = condition["model"]["conditions"]
        assert threshold["evaluator"]["type"] == "gt"
        series = results[condition["model"]["expression"]]
        if not all(results.values()):
            assert self._rule["noDataState"] == "OK"
            self._instances, series = {}, {}
        for labels, alert in list(self._instances.items()):
            alert["missing"] += 1
            if labels not in series and alert["missing"] >= MISSING_EVALUATIONS:
                del self._instances[labels]
        for labels, value in series.items():
            if value > threshold["evaluator"]["params"][0]:
                self._breach(labels, value, results, now)
            else:
                self._instances.pop(labels, None)
        return self._finish(now)

    def _fail(self, now):
        assert self._rule["execErrState"] in ("KeepLast", "Alerting"), "the others are not modelled"
        if self._rule["execErrState"] == "Alerting":
            self._breach(_FAILED, 0, {}, now)
        return self._finish(now)

    def _finish(self, now):
        self._notify(now)
        states = {alert["state"] for alert in self._instances.values()}
        return next((state for state in ("Alerting", "Pending") if state in states), "Normal")

    def _series(self, query, now):
        """A table must have one number, strings besides, and no two rows with the same strings."""
        assert query["model"]["format"] == 1
        start = now - timedelta(seconds=query["relativeTimeRange"]["from"])
        names, types, rows = run(self._database, expand(query["model"]["rawSql"], start, now))
        kinds = list(map(field_kind, types))
        assert not rows or sorted(kinds) == ["number"] + ["string"] * (len(kinds) - 1), types
        series = {}
        for row in rows:
            assert None not in row
            cells = dict(zip(names, row, strict=True))
            value = cells.pop(names[kinds.index("number")])
            series[frozenset(cells.items())] = value
        assert len(series) == len(rows)
        return series

    def _breach(self, labels, value, results, now):
        alert = self._instances.setdefault(labels, {"since": now})
        values = {}
        for ref_id, series in results.items():
            [match] = [other for other in series if other >= labels or other <= labels]
            values[ref_id] = dict(match)
        own = {"alertname": self._rule["title"], "grafana_folder": "prefixwatch"}
        alert |= {
            "state": "Alerting"
            if now - alert["since"] >= seconds(self._rule["for"])
            else "Pending",
            "missing": 0,
            "value": value,
            "labels": dict(labels) | self._rule["labels"] | own,
            "annotations": {
                name: _render(text, dict(labels), values)
                for name, text in self._rule["annotations"].items()
            },
        }

    def _notify(self, now):
        groups = defaultdict(dict, {key: {} for key in self._notified})
        for labels, alert in self._instances.items():
            if alert["state"] == "Alerting":
                groups[tuple(alert["labels"][n] for n in self._routing["group_by"])][labels] = alert
        for key, alerts in groups.items():
            if key in self._notified:
                then, known = self._notified[key]
                changed = alerts.keys() - known or not alerts
                wait = self._routing["group_interval" if changed else "repeat_interval"]
                if now - then < seconds(wait):
                    continue
            if alerts or self._resolves:
                self.notifications.append([dict(alert) for alert in alerts.values()])
            self._notified[key] = now, set(alerts)
            if not alerts:
                del self._notified[key]


def _render(template, labels, values):
    """The few actions of Go's templates that the rules use. Any other is an error."""
    if guarded := re.fullmatch(
        r"(?s){{ if \$values\.B }}(.*?)(?:{{ else }}(.*))?{{ end }}", template
    ):
        template = guarded[1] if values else guarded[2] or ""
    known = {"externalURL": EXTERNAL_URL}
    known |= {f"$labels.{name}": text for name, text in labels.items()}
    known |= {f"$values.B.Labels.{name}": text for name, text in values.get("B", {}).items()}
    return re.sub(r"{{ (.*?) }}", lambda match: known[match[1]], template)
