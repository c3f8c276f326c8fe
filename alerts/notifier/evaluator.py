"""Runs the rules' queries, as seldom as being prompt allows."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from xxhash import xxh3_64_hexdigest

from prefixwatch.alerts.notifier.marks import ABOUT_FINDINGS, MARKS_SQL, MARKS_WINDOW, Marks
from prefixwatch.alerts.rule import MINUTE, Rule
from prefixwatch.alerts.rules import MISMATCH, PROBLEM, RULES
from prefixwatch.processors.queries.actions import Snooze, active_snoozes
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database

REST_FACTOR = 10
"""After a query, a woken rule rests this many times as long, so that ingest keeps the machine."""
PROMPT_SECONDS = 0.4
"""The longest rest of a rule about incidents, unless its query itself is slow."""
PROBLEM_SECONDS = 1.5
"""The same for the problems, whose query reads all that is stored."""
MIN_REST_SECONDS = 0.25
RETRY_SECONDS = 5
DECISION_SECONDS = 2
"""How often to look whether someone has resolved or snoozed something, while that can matter."""

EVERY_PROBLEM = replace(PROBLEM, condition="true")
"""The notifier must also see a problem's end, which to Grafana is a row that has gone."""

Row = Mapping[str, Any]
Result = TypeVar("Result")

log = logging.getLogger(__name__)


class NoAnswer(Exception):
    """A query failed. The reason has been logged, and is in `Evaluator.errors`."""


@dataclass(frozen=True)
class Alert:
    labels: dict[str, str]
    """As now known."""
    row: Row
    fingerprint: str
    """Of its first labels, so that a correction is no news."""
    began: datetime
    firing: bool
    """False while it is pending."""


@dataclass(frozen=True)
class Evaluation:
    time: float
    """On ClickHouse's clock."""
    groups: dict[str, list[Alert]]
    """By the key of the group that they opened in."""


@dataclass
class _Watch:
    name: str
    every: float
    longest_rest: float = PROMPT_SECONDS
    lock: threading.Lock = field(default_factory=threading.Lock)
    began: dict[str, float] = field(default_factory=dict)
    results: dict[float | None, Any] = field(default_factory=dict)
    expires: float = 0
    rested: float = 0
    woken: bool = False
    marks: Marks = field(default_factory=dict)
    """As they were when the rule last ran."""
    wakes: int = 0
    """How many wakes there had been by then."""


class Evaluator:
    """Safe to use from any thread. Contacts that ask for the same thing share one query."""

    def __init__(self, database: Database, rules: Collection[Rule], waste_per_hour: float) -> None:
        self._database, self._waste_per_hour = database, waste_per_hour
        self.errors: dict[str, str] = {}
        """Of each rule whose query fails."""
        self.known_here: dict[Rule, Callable[[], Sequence[Row]]] = {}
        """Rules whose rows come from this process, so that they fire with no database."""
        # Nothing is found in a data folder without a wake, so looking more often would be waste.
        idle = MINUTE if database.embedded else 0
        self._watches = {rule: _Watch(rule.name, max(rule.every, idle)) for rule in RULES}
        self._watches[EVERY_PROBLEM] = _Watch(PROBLEM.name, idle or 10, PROBLEM_SECONDS)
        self._findings = _Watch("findings", idle or MISMATCH.every)
        self._prompt = [self._watches[rule] for rule in rules if rule.prompt]
        self._prompt += [self._findings] if ABOUT_FINDINGS.keys() & rules else []
        self._wakes = 0
        self._snoozes = _Watch("snoozes", MINUTE, PROBLEM_SECONDS)
        self._decisions = _Watch("snoozes", DECISION_SECONDS)
        self._decided: object = None
        self._last_snoozes: list[Snooze] = []

    def wake(self) -> None:
        """There are new findings."""
        self._wakes += 1
        for watch in (self._findings, self._watches[EVERY_PROBLEM], self._snoozes):
            watch.woken = True

    def expire(self) -> None:
        """The next look at new findings will not wait for a rest."""
        for watch in (*self._prompt, self._snoozes):
            with watch.lock:
                watch.expires = watch.rested = 0

    @property
    def failing_rules(self) -> dict[str, str]:
        """The marks are no rule: without them, the rules only run more often."""
        errors = self.errors.copy()
        errors.pop(self._findings.name, None)
        return errors

    @property
    def woken(self) -> bool:
        return any(watch.woken and watch.name not in self.errors for watch in self._prompt)

    def latest(
        self, rule: Rule, now: float, since: float | None = None, resting: Set[str] | None = None
    ) -> Evaluation:
        """`since` takes the place of the start of the rule's window. Raises NoAnswer.

        Given the groups that are `resting`, only a possible new alert in another group makes the
        query run early. Without them, any new finding does.
        """
        watch = self._watches[rule]
        if rule in self.known_here:
            with watch.lock:
                return _evaluation(rule, watch, self.known_here[rule](), now)

        wakes, marks = self._wakes, self._marks(rule)
        changed = {key for key, mark in (marks or {}).items() if watch.marks.get(key) != mark}
        # With lag, the rule may have run on a replica that lacked what the marks had seen.
        unsure = marks is None or self._database.lag_seconds > 0
        takes_any = rule in ABOUT_FINDINGS and (resting is None or unsure)
        if changed.difference(resting or ()) or (takes_any and watch.wakes != wakes):
            watch.woken = True

        def evaluate() -> Evaluation:
            end, watch.marks, watch.wakes = self._database.now() / 1e6, marks or {}, wakes
            sql = rule.sql(self._database.name, self._waste_per_hour)
            is_empty = marks == {} and not since
            rows = [] if is_empty else self._rows(sql, since or end - rule.window, end)
            return _evaluation(rule, watch, rows, end)

        return self._shared(watch, since, evaluate)

    def snoozes(self) -> list[Snooze]:
        """If they cannot be read, the last that could."""
        try:
            self.notice_decisions()
            self._last_snoozes = self._shared(
                self._snoozes, None, lambda: active_snoozes(self._database)
            )
        except NoAnswer:
            pass
        return [each for each in self._last_snoozes if each.until > datetime.now(UTC)]

    def notice_decisions(self) -> None:
        """Resolving and snoozing change problems with no new finding. Raises NoAnswer."""
        sql = "SELECT (SELECT max(as_of) FROM resolutions), (SELECT max(as_of) FROM snoozes)"
        decided = self._shared(self._decisions, None, lambda: self._database.tuples(sql))
        if decided != self._decided:
            self._decided = decided
            for watch in (self._watches[EVERY_PROBLEM], self._snoozes):
                with watch.lock:
                    watch.expires = watch.rested = 0

    def _shared(self, watch: _Watch, key: float | None, query: Callable[[], Result]) -> Result:
        with watch.lock:
            started = time.monotonic()
            if started >= (watch.rested if watch.woken else watch.expires):
                watch.woken, watch.expires = False, started + watch.every
                watch.results.clear()
            if key not in watch.results:
                try:
                    watch.results[key] = query()
                except Exception as error:
                    self._report(watch.name, error)
                    watch.results[key] = None
                    watch.expires = watch.rested = time.monotonic() + RETRY_SECONDS
                    raise NoAnswer from error
                self.errors.pop(watch.name, None)
                took = time.monotonic() - started
                rest = max(min(took * REST_FACTOR, watch.longest_rest), took, MIN_REST_SECONDS)
                watch.rested = started + took + rest
            result: Result | None = watch.results[key]
        if result is None:
            raise NoAnswer
        return result

    def _report(self, name: str, error: Exception) -> None:
        if name not in self.errors:
            unexpected = not isinstance(error, DATABASE_ERRORS)
            log.error("Cannot run the alert rule %s: %s", name, error, exc_info=unexpected)
        self.errors[name] = str(error)

    def _marks(self, rule: Rule) -> Marks | None:
        """None if the rule has none, or if they cannot be read."""
        if rule not in ABOUT_FINDINGS:
            return None

        def read() -> Mapping[Rule, Marks]:
            end = self._database.now() / 1e6
            found: dict[Rule, Counter[str]] = {each: Counter() for each in ABOUT_FINDINGS}
            for row in self._rows(MARKS_SQL, end - MARKS_WINDOW, end):
                for each in found:
                    if mark := row[each.name]:
                        found[each][group_key(each, {"alertname": each.name, **row})] += mark
            return found

        try:
            return self._shared(self._findings, None, read)[rule]
        except NoAnswer:
            return None

    def _rows(self, sql: str, start: float, end: float) -> Sequence[Row]:
        for macro, seconds in (("$__fromTime_ms", start), ("$__toTime_ms", end)):
            sql = sql.replace(macro, f"fromUnixTimestamp64Milli({int(seconds * 1000)})")
        return self._database.rows(sql)


def group_key(rule: Rule, labels: Mapping[str, str]) -> str:
    return _identity({name: labels[name] for name in ("alertname", *rule.group_by)})


def _evaluation(rule: Rule, watch: _Watch, rows: Sequence[Row], now: float) -> Evaluation:
    groups: dict[str, list[Alert]] = {}
    began = {}
    for row in rows:
        labels = {"alertname": rule.name, "severity": rule.severity}
        labels |= {name: row[name] for name in rule.labels}
        own = {name: text for name, text in labels.items() if name != "problem"}
        fingerprint = xxh3_64_hexdigest(_identity(own).encode())
        start = began[fingerprint] = watch.began.get(fingerprint, now)
        firing = now - start >= rule.pending
        known = {name: row.get(f"known_{name}", text) for name, text in labels.items()}
        alert = Alert(known, row, fingerprint, datetime.fromtimestamp(start, UTC), firing)
        groups.setdefault(group_key(rule, labels), []).append(alert)
    watch.began = began
    return Evaluation(now, groups)


def _identity(labels: Mapping[str, str]) -> str:
    """A label that 0.2.0 lacked counts only once it has a value, so what it told stays told."""
    kept = {name: text for name, text in labels.items() if text or name in _FIRST_LABELS}
    return msgspec.json.encode(kept, order="sorted").decode()


_FIRST_LABELS = {"service", "version", "model", "place", "first_changed", "origin"}
