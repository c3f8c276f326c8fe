"""What one contact has been told. It is kept in ClickHouse, so that a restart repeats nothing."""

from typing import Any, Generic, Protocol, TypeVar

import msgspec

from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.findings import timestamp

SAVE_SECONDS = 600


class _Dated(Protocol):
    time: float


Entry = TypeVar("Entry", bound=_Dated)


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


class Ledger(Generic[Entry]):
    """Only `load` and `save` touch the database, so a contact can be told that it is down."""

    def __init__(
        self, database: Database, contact: str, rules: list[str], kind: type[Entry]
    ) -> None:
        self._database, self._contact, self._kind = database, contact, kind
        self.told: dict[str, dict[str, Entry]] = {rule: {} for rule in rules}
        """By rule and group."""
        self.until: dict[str, float] = {}
        """When each rule last owed the contact nothing."""
        self.loaded = False
        self._saved = 0.0
        self._unsaved: dict[tuple[str, str], dict[str, str]] = {}

    def load(self, *rules: str) -> None:
        """Takes in whatever is newer than what it holds, by default for every rule."""
        for rule, group, state in self._database.tuples(
            "SELECT rule, group_key, state FROM notifications FINAL "
            "WHERE contact = {contact:String} AND rule IN {rules:Array(String)}",
            contact=self._contact,
            rules=list(rules or self.told),
        ):
            stored = msgspec.json.decode(state, type=self._kind)
            if (
                stored.time > self.told[rule].get(group, stored).time
                or group not in self.told[rule]
            ):
                self.told[rule][group] = stored
        if not self.loaded:
            saved = self._database.tuples(
                "SELECT rule, time FROM notified_until FINAL WHERE contact = {contact:String}",
                contact=self._contact,
            )
            self.until |= {rule: time.timestamp() for rule, time in saved}
            self.loaded = True

    def record(self, rule: str, group: str, told: Entry) -> None:
        self.told[rule][group] = told
        row = {"group_key": group, "state": msgspec.json.encode(told).decode()}
        self._unsaved[rule, group] = self._row(rule, told.time) | row

    def save(self, now: float) -> None:
        """One insert covers many notifications. What it fails to save, the next call saves."""
        self._database.insert("notifications", self._unsaved.values())
        self._unsaved = {}
        if self.until and now - self._saved >= SAVE_SECONDS:
            rows = [self._row(rule, time) for rule, time in self.until.items() if rule in self.told]
            self._database.insert("notified_until", rows)
            self._saved = now

    def _row(self, rule: str, time: float) -> dict[str, str]:
        return {"contact": self._contact, "rule": rule, "time": timestamp(int(time * 1e6))}
