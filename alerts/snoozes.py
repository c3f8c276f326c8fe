"""Snoozes by an alert's labels or by an incident. A problem's own is in queries/actions.py."""

from datetime import UTC, datetime

from prefixwatch.alerts.rules import RULES
from prefixwatch.core.causes import PRODUCER_UNSEEN
from prefixwatch.processors.queries.actions import Snooze, active_snoozes, save_snooze, snooze
from prefixwatch.processors.queries.problem_model import BadRequest
from prefixwatch.processors.queries.problems import problem_state
from prefixwatch.processors.store.database import Database

_CHANGING = {"severity", "state", "stage", "wave"}
LABELS = sorted({"alertname"}.union(*(rule.labels for rule in RULES)) - _CHANGING)
_PAST = datetime(2001, 1, 1, tzinfo=UTC)


def snooze_labels(database: Database, labels: dict[str, str], until: datetime) -> None:
    """Raises BadRequest if no alert could match them."""
    names = [rule.name for rule in RULES]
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


def end_snoozes(database: Database, problem: str, incident: str = "") -> None:
    """Ends all that snoozing this problem or incident may have begun, in this release or 0.2.0."""
    known = problem_state(database, problem)
    group = {name: known[name] for name in ("service", "cause", "place")}
    ours = [{"problem": problem}, {"incident": incident}, group | {"reason": known["kind"]}]
    for opening in database.rows(
        """
        SELECT problem, service, reason, cause, place
        FROM incident_openings WHERE incident = {incident:String} AND NOT attributed
        """,
        incident=incident,
    ):
        ours += [{"problem": opening.pop("problem")}, opening]
    for each in active_snoozes(database, lapsed_too=True):
        if each.labels in ours:
            save_snooze(database, Snooze(each.labels, _PAST))
