"""Snoozes by an alert's labels or by an incident. A problem's own is in queries/actions.py."""

from datetime import datetime

from prefixwatch.alerts.rules import RULES
from prefixwatch.core.causes import PRODUCER_UNSEEN
from prefixwatch.core.errors import BadRequest
from prefixwatch.processors.queries.actions import Snooze, save_snooze, snooze
from prefixwatch.processors.queries.problems import problem_state
from prefixwatch.processors.store.database import Database

_CHANGING = {"severity", "state", "stage", "wave"}
LABELS = sorted({"alertname"}.union(*(rule.labels for rule in RULES)) - _CHANGING)


def snooze_labels(database: Database, labels: dict[str, str], until: datetime) -> None:
    """Raises BadRequest if no alert could match them."""
    # The rules about problems follow a problem's state, which its other labels snooze.
    names = [rule.name for rule in RULES if rule.query != "problems"]
    if not labels or labels.keys() - set(LABELS):
        raise BadRequest(
            f"Cannot snooze: name a problem, an incident or some of these labels: "
            f"{', '.join(LABELS)}."
        )
    if labels.get("alertname", names[0]) not in names:
        raise BadRequest(f"Cannot snooze: the alertname should be one of {', '.join(names)}.")
    save_snooze(database, Snooze(labels, until))


def snooze_incident(database: Database, problem: str, incident: str, until: datetime) -> None:
    """One with no cause yet is named too, since it moves to another problem when it gets one."""
    snooze(database, problem, until)
    if problem_state(database, problem)["cause"] == PRODUCER_UNSEEN:
        save_snooze(database, Snooze({"incident": incident}, until))
