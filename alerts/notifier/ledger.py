"""What one contact has been told. It is kept in ClickHouse, so that a restart repeats nothing."""

from typing import Any

import msgspec

from prefixwatch.alerts.rule import Rule
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.findings import timestamp

SAVE_SECONDS = 600


class Told(msgspec.Struct):
    """The last notification about a group."""

    time: float = 0
    fingerprints: set[str] = set()
    """Of every alert that fired then."""
    total: int = 0
    """How many incidents the group had ever had."""
    streak: int = 0
    """Alerts announced since the group was last calm."""
    wait: float = 0
    """Seconds before the next notification may go."""
    alerts: list[dict[str, Any]] = []
    """As they were sent, where they will have to be resolved."""


class Ledger:
    def __init__(self, database: Database, contact: str, rules: tuple[Rule, ...]) -> None:
        self._database, self._contact = database, contact
        self.told: dict[str, dict[str, Told]] = {rule.name: {} for rule in rules}
        """By rule and group."""
        self.load(*rules)
        saved = database.tuples(
            "SELECT rule, time FROM notified_until FINAL WHERE contact = {contact:String}",
            contact=contact,
        )
        now = database.now() / 1e6
        self.until = dict.fromkeys(self.told, now) | {r: time.timestamp() for r, time in saved}
        """When each rule last owed the contact nothing."""
        self._saved = 0.0
        self._unsaved: list[dict[str, str]] = []

    def load(self, *rules: Rule) -> None:
        for rule, group, state in self._database.tuples(
            "SELECT rule, group_key, state FROM notifications FINAL "
            "WHERE contact = {contact:String} AND rule IN {rules:Array(String)}",
            contact=self._contact,
            rules=[rule.name for rule in rules],
        ):
            stored = msgspec.json.decode(state, type=Told)
            if stored.time >= self.told[rule].get(group, stored).time:
                self.told[rule][group] = stored

    def record(self, rule: Rule, group: str, told: Told) -> None:
        self.told[rule.name][group] = told
        row = {"group_key": group, "state": msgspec.json.encode(told).decode()}
        self._unsaved.append(self._row(rule.name, told.time) | row)

    def save(self, now: float) -> None:
        """One insert covers many notifications, so that none waits for the disk."""
        self._database.insert("notifications", self._unsaved)
        self._unsaved = []
        if now - self._saved >= SAVE_SECONDS:
            rows = [self._row(rule, time) for rule, time in self.until.items()]
            self._database.insert("notified_until", rows)
            self._saved = now

    def _row(self, rule: str, time: float) -> dict[str, str]:
        return {"contact": self._contact, "rule": rule, "time": timestamp(int(time * 1e6))}
