"""Labels whose alerts the notifier keeps quiet about, until a date."""

from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec

from prefixwatch.alerts.rules import MISMATCH, RULES
from prefixwatch.processors.store.database import Database

LABELS = sorted({"alertname"}.union(*(rule.labels for rule in RULES)))


class Snooze(msgspec.Struct):
    labels: dict[str, str]
    until: datetime

    def covers(self, labels: Mapping[str, str]) -> bool:
        return self.labels.items() <= labels.items()


def active_snoozes(database: Database) -> list[Snooze]:
    rows = database.tuples(
        "SELECT labels, until FROM snoozes FINAL WHERE until > now64(3) ORDER BY until"
    )
    return [Snooze(msgspec.json.decode(labels), until) for labels, until in rows]


def save_snooze(database: Database, snooze: Snooze) -> None:
    """Replaces any snooze of the same labels. Raises ValueError if no alert could match them."""
    names = [rule.name for rule in RULES]
    if not snooze.labels or snooze.labels.keys() - set(LABELS):
        raise ValueError(f"name an incident, or some of these labels: {', '.join(LABELS)}")
    if snooze.labels.get("alertname", MISMATCH.name) not in names:
        raise ValueError(f"the alertname should be one of {', '.join(names)}")
    if not 2000 < snooze.until.year < 2200:
        raise ValueError("the year should be between 2000 and 2200")
    labels = msgspec.json.encode(snooze.labels, order="sorted").decode()
    until = snooze.until.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "milliseconds")
    database.insert("snoozes", [{"labels": labels, "until": until}])


def labels_of(database: Database, incident: str, ending: bool) -> list[dict[str, str]]:
    """What snoozes an incident's group. To end that, all that may have done so before.

    One with no cause yet is named too, since its group will change when it gets one.
    """
    groups = database.rows(
        f"""
        SELECT {", ".join(MISMATCH.group_by)} FROM openings WHERE incident = {{incident:String}}
        ORDER BY attributed DESC, earliness DESC
        """,
        incident=incident,
    )
    groups = groups if ending else groups[:1]
    unattributed = any(group["cause"] == "producer_unseen" for group in groups)
    return [*groups, {"incident": incident}] if unattributed else groups
