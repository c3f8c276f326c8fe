"""Runs the rules' queries, as seldom as being prompt allows."""

import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from prefixwatch.alerts.rule import RECENTLY_FOUND, Rule
from prefixwatch.processors.store.database import Database

REST_FACTOR = 10
"""After a query, a woken rule rests this many times as long, so that ingest keeps the machine."""
PROMPT_SECONDS = 0.4
"""The longest rest, unless the query itself is slow."""
MIN_REST_SECONDS = 0.25


@dataclass(frozen=True)
class Alert:
    labels: dict[str, str]
    """As now known."""
    row: Mapping[str, Any]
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
    lock: threading.Lock = field(default_factory=threading.Lock)
    began: dict[str, float] = field(default_factory=dict)
    results: dict[float | None, Evaluation] = field(default_factory=dict)
    expires: float = 0
    rested: float = 0
    woken: bool = False


class Evaluator:
    """Safe to use from any thread. Contacts that ask for the same thing share one query."""

    def __init__(self, database: Database, rules: Collection[Rule], waste_per_hour: float) -> None:
        self._database = database
        self._sql = {rule: rule.sql(database.name, waste_per_hour) for rule in rules}
        self._watches = {rule: _Watch() for rule in rules}
        self._prompt = [self._watches[rule] for rule in rules if rule.prompt]

    def wake(self) -> None:
        """There are new findings."""
        for watch in self._prompt:
            watch.woken = True

    def expire(self) -> None:
        """The next look at new findings will not wait for a rest."""
        for watch in self._prompt:
            with watch.lock:
                watch.expires = watch.rested = 0

    @property
    def woken(self) -> bool:
        return any(watch.woken for watch in self._prompt)

    def latest(self, rule: Rule, since: float | None = None) -> Evaluation:
        """`since` takes the place of the start of the rule's window."""
        watch = self._watches[rule]
        with watch.lock:
            started = time.monotonic()
            if started >= (watch.rested if watch.woken else watch.expires):
                watch.woken, watch.expires = False, started + rule.every
                watch.results.clear()
            if since not in watch.results:
                watch.results[since] = self._evaluate(rule, watch, since)
                took = time.monotonic() - started
                rest = max(min(took * REST_FACTOR, PROMPT_SECONDS), took, MIN_REST_SECONDS)
                watch.rested = started + took + rest
            return watch.results[since]

    def _evaluate(self, rule: Rule, watch: _Watch, since: float | None) -> Evaluation:
        now = self._database.now() / 1e6
        groups: dict[str, list[Alert]] = {}
        began = {}
        for row in self._rows(rule, since or now - rule.window, now):
            labels = {"alertname": rule.name, "severity": rule.severity}
            labels |= {name: row[name] for name in rule.labels}
            fingerprint = xxh3_64_hexdigest(_json(labels).encode())
            start = began[fingerprint] = watch.began.get(fingerprint, now)
            firing = now - start >= rule.pending
            known = {name: row.get(f"known_{name}", text) for name, text in labels.items()}
            alert = Alert(known, row, fingerprint, datetime.fromtimestamp(start, UTC), firing)
            groups.setdefault(group_key(rule, labels), []).append(alert)
        watch.began = began
        return Evaluation(now, groups)

    def _rows(self, rule: Rule, start: float, end: float) -> list[dict[str, Any]]:
        def run(sql: str) -> list[dict[str, Any]]:
            for macro, seconds in (("$__fromTime_ms", start), ("$__toTime_ms", end)):
                sql = sql.replace(macro, f"fromUnixTimestamp64Milli({int(seconds * 1000)})")
            return self._database.rows(sql)

        # Most wakes concern one rule, and this tells the others so at a tenth of the cost.
        if rule.condition and not run(f"""
            SELECT 1 FROM findings
            WHERE type = 'mismatch' AND {rule.condition} AND {RECENTLY_FOUND} LIMIT 1
        """):
            return []
        return run(self._sql[rule])


def group_key(rule: Rule, labels: Mapping[str, str]) -> str:
    return _json({name: labels[name] for name in ("alertname", *rule.group_by)})


def _json(labels: Mapping[str, str]) -> str:
    return msgspec.json.encode(labels, order="sorted").decode()
