"""Resolving, reopening and snoozing. Each takes a problem's whole id, and raises BadRequest."""

from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec

from prefixwatch.core.errors import BadRequest
from prefixwatch.processors.queries.problems import (
    find_problems,
    no_such_problem,
    problem_key,
    problem_state,
)
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.findings import timestamp

MAX_VERSION = 1000
_PAST = datetime(2001, 1, 1, tzinfo=UTC)


class Snooze(msgspec.Struct):
    labels: dict[str, str]
    until: datetime

    def covers(self, labels: Mapping[str, str]) -> bool:
        return self.labels.items() <= labels.items()

    @property
    def ends_if_worse(self) -> bool:
        """True of a snooze of one problem. The view `problems` says whether it still holds."""
        return self.labels.keys() == {"problem"}


def resolve(database: Database, problem: str, version: str = "") -> None:
    """`version` is the deploy that has the fix. It need not have been seen yet."""
    if len(version) > MAX_VERSION:
        raise BadRequest(f"A version has at most {MAX_VERSION} characters.")
    if (version := version.strip()) and _has_no_versions(database, problem):
        raise BadRequest(
            "This service has never sent a version, so no failure could reopen the problem. "
            "Set service.version in its resource, or resolve without a version."
        )
    _decide(database, problem, version=version)


def reopen(database: Database, problem: str) -> None:
    _decide(database, problem, reopened=True)


def snooze(database: Database, problem: str, until: datetime) -> None:
    now = problem_state(database, problem)
    badness = {"was_rejecting": now["rejecting"], "was_peak": now["peak"]}
    save_snooze(database, Snooze({"problem": problem}, until), **badness)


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


def save_snooze(database: Database, snooze: Snooze, **columns: object) -> None:
    """Replaces any snooze of the same labels."""
    if not 2000 < snooze.until.year < 2200:
        raise BadRequest("The year of a snooze should be between 2000 and 2200.")
    row = {
        "labels": msgspec.json.encode(snooze.labels, order="sorted").decode(),
        "until": snooze.until.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "milliseconds"),
        "as_of": timestamp(database.now()),
    }
    database.insert("snoozes", [row | columns])


def active_snoozes(database: Database, lapsed_too: bool = False) -> list[Snooze]:
    """A problem's snooze lapses before its date if the problem gets worse or is resolved."""
    rows = database.tuples(
        "SELECT labels, until FROM snoozes FINAL WHERE until > now64(3) ORDER BY until"
    )
    snoozes = [Snooze(msgspec.json.decode(labels), until) for labels, until in rows]
    if lapsed_too or not any(each.ends_if_worse for each in snoozes):
        return snoozes
    holding = {row[0] for row in database.tuples("SELECT problem FROM problems WHERE snooze_holds")}
    return [s for s in snoozes if not s.ends_if_worse or s.labels["problem"] in holding]


def _has_no_versions(database: Database, problem: str) -> bool:
    [(found,)] = database.tuples(f"""
        SELECT count() > 0 AND max(version) = '' AND (any(service), any(environment)) NOT IN (
            SELECT service, environment FROM deploys WHERE version != ''
        )
        FROM failures WHERE problem_key = {problem_key(problem)}
    """)
    return bool(found)


def _decide(database: Database, problem: str, **decision: object) -> None:
    if find_problems(database, problem) != [problem]:
        raise no_such_problem(problem)
    row = {"problem_key": problem_key(problem), **decision}
    database.insert("resolutions", [row | {"as_of": timestamp(database.now())}])
