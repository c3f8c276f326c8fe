"""Posts each new incident to a webhook, at least once, in the shape of Grafana's webhook."""

import logging
import threading
from collections import defaultdict
from typing import Any, Self

import msgspec
import urllib3
from xxhash import xxh3_64_hexdigest

from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database

POLL_SECONDS = 5
RETRY_SECONDS = 1
MAX_ALERTS = 100
"""In one notification. The rest of its group is counted in `truncatedAlerts`."""

_GROUP = ("service", "reason", "cause", "place")
_LABELS = (*_GROUP, "version", "model", "outcome", "incident", "first_changed")
_ANNOTATIONS = ("first_changed", "cause", "detail", "fix", "block_path", "request_id", "trace_id")

log = logging.getLogger(__name__)


class Notifier:
    """A context manager. An incident is recorded as sent only after the webhook accepts it."""

    def __init__(self, database: Database, webhook: str, external_url: str) -> None:
        self._database, self._webhook, self._external_url = database, webhook, external_url
        self._http = urllib3.PoolManager(timeout=5, retries=False)
        self._wake, self._stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="prefixwatch-notifier", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def wake(self) -> None:
        self._wake.set()

    def _run(self) -> None:
        failing = False
        while True:
            last = self._stopping
            self._wake.clear()
            try:
                self._notify()
                failing = False
            except (urllib3.exceptions.HTTPError, *DATABASE_ERRORS) as error:
                if not failing:
                    # A webhook's URL is often its secret, and urllib3's messages may quote it.
                    reason = error if isinstance(error, OSError) else type(error).__name__
                    log.warning("Cannot notify the webhook, and will keep trying: %s", reason)
                failing = True
            if last:
                return
            self._wake.wait(RETRY_SECONDS if failing else POLL_SECONDS)

    def _notify(self) -> None:
        groups = defaultdict(list)
        for row in self._database.rows(f"""
            SELECT time, {", ".join(dict.fromkeys(_LABELS + _ANNOTATIONS))} FROM mismatches
            WHERE incident NOT IN (SELECT incident FROM notifications)
            ORDER BY time LIMIT 1 BY incident
        """):
            groups[tuple(row[name] for name in _GROUP)].append(row)
        for rows in groups.values():
            body = msgspec.json.encode(self._body(rows))
            headers = {"Content-Type": "application/json"}
            status = self._http.request("POST", self._webhook, body=body, headers=headers).status
            if not 200 <= status < 300:
                raise ConnectionError(f"it answered {status}")
            self._database.insert("notifications", [{"incident": row["incident"]} for row in rows])

    def _body(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        alerts = [self._alert(row) for row in rows[:MAX_ALERTS]]
        group = {name: alerts[0]["labels"][name] for name in ("alertname", *_GROUP)}
        return {
            "receiver": "prefixwatch",
            "status": "firing",
            "alerts": alerts,
            "groupLabels": group,
            "commonLabels": _common([alert["labels"] for alert in alerts]),
            "commonAnnotations": _common([alert["annotations"] for alert in alerts]),
            "externalURL": self._external_url,
            "version": "1",
            "groupKey": msgspec.json.encode(group).decode(),
            "truncatedAlerts": len(rows) - len(alerts),
            "orgId": 1,
            "title": f"[FIRING:{len(rows)}] {alerts[0]['annotations']['summary']}",
            "state": "alerting",
            "message": f"{alerts[0]['annotations']['summary']}. {rows[0]['fix']}",
        }

    def _alert(self, row: dict[str, Any]) -> dict[str, Any]:
        prefix = row["reason"] == PREFIX_MISMATCH
        severity = "critical" if prefix and row["outcome"] != "unreported" else "warning"
        where = f" at {row['first_changed']}" if row["first_changed"] else ""
        return {
            "status": "firing",
            "labels": {"alertname": "ThinkingMismatch", "severity": severity}
            | {name: row[name] for name in _LABELS},
            "annotations": {"summary": f"{row['service']} {row['version']}: {row['cause']}{where}"}
            | {name: row[name] for name in _ANNOTATIONS},
            "startsAt": row["time"],
            "endsAt": "0001-01-01T00:00:00Z",
            "fingerprint": xxh3_64_hexdigest(row["incident"].encode()),
            "values": {"A": 1},
            "valueString": "",
            "generatorURL": f"{self._external_url}/api/incidents/{row['incident']}",
            "silenceURL": "",
            "dashboardURL": "",
            "panelURL": "",
        }


def _common(mappings: list[dict[str, str]]) -> dict[str, str]:
    return dict(sorted(set.intersection(*(set(mapping.items()) for mapping in mappings))))
