"""What 0.2.0 told people. It knew groups with no environment, where there are now problems."""

from collections.abc import Sequence

import msgspec

from prefixwatch.alerts.notifier.evaluator import Row
from prefixwatch.alerts.rule import HOUR
from prefixwatch.core.causes import PRODUCER_UNSEEN
from prefixwatch.processors.store.database import Database


class Upgrade:
    """Times are in milliseconds, as in a problem's row."""

    def __init__(self, database: Database, contact: str) -> None:
        [(self._upgraded,)] = database.tuples(
            "SELECT toUInt64(toUInt32(min(applied))) * 1000 FROM migrations WHERE number = 10"
        )
        opened = database.tuples(f"""
            SELECT DISTINCT problem FROM incident_openings
            WHERE toUnixTimestamp64Milli(ingested) < {self._upgraded}
        """)
        self._opened = {problem for (problem,) in opened}
        self._told: dict[tuple[str, ...], tuple[str, int]] = {}
        for key, time in database.tuples(
            """
            SELECT group_key, toUnixTimestamp64Milli(time) FROM notifications FINAL
            WHERE contact = {contact:String} AND rule IN (
                'PrefixBindingMismatch', 'UnreportedMismatch', 'OtherBindingMismatch',
                'ThinkingStripped'
            )
            ORDER BY time
            """,
            contact=contact,
        ):
            group = msgspec.json.decode(key)
            names = ("service", "reason", "cause", "place") if "reason" in group else ("service",)
            self._told[tuple(group[name] for name in names)] = key, time

    def old_key(self, problem: Row, problems: Sequence[Row]) -> str | None:
        """The key of the group under which people have heard of this problem, if they have."""
        if not self._told:
            return None
        service, kind = problem["service"], problem["kind"]
        group = (service,) if kind == "thinking_stripped" else _group(problem)
        told = self._told.get(group)
        if not told and not problem["environment"] and int(problem["began"]) < self._upgraded:
            told = self._told.get((service, kind, PRODUCER_UNSEEN, ""))  # its cause came late
        if not told or int(problem["closed"]) > told[1]:
            return None
        # With an environment, it is the same outage only if it took up where the other left off.
        carried_on = not problem["environment"] or any(
            _group(other) == _group(problem)
            and not other["environment"]
            and int(other["found"]) > int(problem["began"]) - HOUR * 1000
            for other in problems
        )
        return told[0] if carried_on else None

    def was_never_owed(self, problem: Row) -> bool:
        """0.2.0 told nobody of second edits and most warnings, and an upgrade is no reason to."""
        return int(problem["found"]) < self._upgraded and problem["problem"] not in self._opened


def _group(problem: Row) -> tuple[str, ...]:
    return problem["service"], problem["kind"], problem["cause"], problem["place"]
