"""Decides what people are owed about problems.

They hear once when a problem is new, regressed or worse, daily while it goes on failing, and when
it is resolved. Problems that begin together in many services share one notification.
"""

from collections import deque
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from prefixwatch.alerts.notifier.delivery import Delivery
from prefixwatch.alerts.notifier.dispatcher import OVERLAP_SECONDS
from prefixwatch.alerts.notifier.evaluator import EVERY_PROBLEM, Alert, Evaluator, Row
from prefixwatch.alerts.notifier.ledger import Ledger
from prefixwatch.alerts.notifier.messages import Json, alert_json
from prefixwatch.alerts.notifier.problem_messages import ending_message, news_message
from prefixwatch.alerts.notifier.upgrade import Upgrade
from prefixwatch.alerts.rule import DAY, HOUR
from prefixwatch.alerts.rules import MISMATCH, PROBLEM
from prefixwatch.core.causes import PRODUCER_UNSEEN
from prefixwatch.processors.store.database import Database

GATHER_SECONDS, LONGEST_GATHER_SECONDS = 2, 10
"""News waits until none has been added for a moment, so that a storm is seen whole."""
PRODUCER_SECONDS, LONG_PRODUCER_SECONDS = 5, 300
"""The wait for a late producer. It is long if people know of a problem that it may prove to be."""
MANY_SERVICES, MANY_PROBLEMS = 5, 10
STORM_SECONDS = 300
"""A storm lasts this long after its last notification. Meanwhile, the same causes join it."""
STORM_WAIT_SECONDS = 60

News = Literal["new", "regressed", "worse", "still failing"]
Scope = tuple[str, str, str]
"""Service, environment and kind."""


class Heard(msgspec.Struct):
    """What a contact last heard of a problem."""

    time: float
    """When this was last changed."""
    announced: float
    key: str
    """Names its alert in PagerDuty. The problems of a storm share one."""
    summary: str
    scope: Scope
    unattributed: bool
    critical: bool
    closed: int
    rejecting: bool
    surge: int
    state: Literal["firing", "snoozed", "ended"] = "firing"


class _Owed(NamedTuple):
    problem: str
    alert: Alert
    news: News


class _Storm(NamedTuple):
    time: float
    """Of its last notification."""
    key: str
    causes: frozenset[str]


class ProblemDispatcher:
    """For one thread. A call may raise NoAnswer or DATABASE_ERRORS, and can then be made again."""

    def __init__(
        self, database: Database, evaluator: Evaluator, delivery: Delivery, public_url: str
    ) -> None:
        self._database, self._evaluator = database, evaluator
        self._delivery, self._public_url = delivery, public_url
        self._pager = delivery.contact.kind == "pagerduty"
        self.ledger = Ledger(database, delivery.contact.kind, [PROBLEM.name], Heard)
        self._heard = self.ledger.told[PROBLEM.name]
        self._upgrade: Upgrade | None = None
        self._waiting: dict[str, float] = {}
        self._seen: set[str] = set()
        self._sent: deque[float] = deque(maxlen=MANY_PROBLEMS)
        self._storm = _Storm(-float("inf"), "", frozenset())
        self._now, self._evaluated, self._watching = 0.0, 0.0, False

    def dispatch(self, now: float, last: bool = False) -> None:
        """With `last`, nothing waits for its turn."""
        self._now, until = now, self.ledger.until
        if self._watching:
            self._evaluator.notice_decisions()
        # What a contact is owed stays in view, however long it or we have been down.
        since = until.setdefault(PROBLEM.name, until.get(MISMATCH.name, now)) - OVERLAP_SECONDS
        evaluation = self._evaluator.latest(
            EVERY_PROBLEM, now, since if since < now - DAY else None
        )
        alerts = {a.row["problem"]: a for group in evaluation.groups.values() for a in group}
        self._watching = any(alert.row["state"] != "resolved" for alert in alerts.values())

        fresh, self._evaluated = min(since, now - HOUR), evaluation.time
        owed, ended = self._owed(alerts, fresh)
        due = self._due(owed, last)
        if due or ended or alerts.keys() - self._seen:
            self.ledger.load()  # another processor, or a restored backup, may have it as told
            self._seen = set(alerts)
            owed, ended = self._owed(alerts, fresh)
            due = self._due(owed, last)
        settled = [self._announce(*batch) for batch in self._batches(due)]
        if self._end(ended, alerts) and all(settled) and len(due) == len(owed):
            until[PROBLEM.name] = evaluation.time

    def _owed(self, alerts: dict[str, Alert], fresh: float) -> tuple[list[_Owed], list[str]]:
        """The news, and the problems that have ended. `fresh` is how far back news may date."""
        owed, rows = [], [alert.row for alert in alerts.values()]
        # What another processor has told since this evaluation is newer than the evaluation.
        newer = {problem for problem, heard in self._heard.items() if heard.time > self._evaluated}
        told = {p: h for p, h in self._heard.items() if h.state != "ended" and p not in newer}
        # A problem with no cause goes when its producers arrive, and another takes its place.
        gone = {
            heard.scope: problem
            for problem, heard in told.items()
            if heard.unattributed and problem not in alerts
        }
        for problem, alert in alerts.items():
            if problem in newer:
                continue
            row, heard = alert.row, self._heard.get(problem)
            if row["state"] == "snoozed" and heard and heard.state == "firing":
                self._record(problem, replace(heard, state="snoozed"))
            if row["state"] in ("snoozed", "resolved") or (self._pager and not _critical(alert)):
                continue
            heard = heard or self._inherit(problem, alert, gone, rows)
            found = int(row["found"]) / 1000
            news = _news(alert, heard, found >= fresh, self._now)
            if news and not (heard is None and self._since_upgrade().was_never_owed(row)):
                owed.append(_Owed(problem, alert, news))
        ended = [
            problem
            for problem in told
            if self._has_ended(self._heard[problem], alerts.get(problem))
        ]
        return owed, ended

    def _has_ended(self, heard: Heard, alert: Alert | None) -> bool:
        """One that is missing may only not have reached the replica that answered."""
        if alert is None:
            return heard.state != "ended" and self._evaluated - heard.time >= OVERLAP_SECONDS
        return bool(alert.row["state"] == "resolved")

    def _inherit(
        self, problem: str, alert: Alert, gone: dict[Scope, str], rows: list[Row]
    ) -> Heard | None:
        """People may know this problem under another name, and must not be paged for it again."""
        mine = _heard(alert, "", self._now)
        if other := gone.pop(mine.scope, None):
            heard = self._record(other, replace(self._heard[other], state="ended"))
            return self._record(problem, replace(mine, key=heard.key))
        if key := self._since_upgrade().old_key(alert.row, rows):
            return self._record(problem, replace(mine, key=key))
        return None

    def _since_upgrade(self) -> Upgrade:
        self._upgrade = self._upgrade or Upgrade(self._database, self._delivery.contact.kind)
        return self._upgrade

    def _due(self, owed: list[_Owed], last: bool) -> list[_Owed]:
        self._waiting = {each.problem: self._waiting.get(each.problem, self._now) for each in owed}
        if last or not owed:
            return owed
        first, latest = min(self._waiting.values()), max(self._waiting.values())
        turn = min(latest + GATHER_SECONDS, first + LONGEST_GATHER_SECONDS)
        if self._is_stormy():
            turn = max(turn, self._sent[-1] + STORM_WAIT_SECONDS)
        return [each for each in owed if self._now >= max(turn, self._ripe(each))]

    def _is_stormy(self) -> bool:
        crowded = len(self._sent) == MANY_PROBLEMS and self._now - self._sent[0] < STORM_SECONDS
        return crowded or self._now - self._storm.time < STORM_SECONDS

    def _ripe(self, owed: _Owed) -> float:
        mine = _heard(owed.alert, "", 0)
        if not mine.unattributed:
            return 0
        known = any(
            heard.scope == mine.scope and heard.state != "ended" for heard in self._heard.values()
        )
        return self._waiting[owed.problem] + (LONG_PRODUCER_SECONDS if known else PRODUCER_SECONDS)

    def _batches(self, due: list[_Owed]) -> list[tuple[list[_Owed], str]]:
        """The problems of each notification, the most urgent first, and any storm's key."""
        due = sorted(due, key=lambda each: (not _critical(each.alert), -each.alert.row["value"]))
        late, storm = [], self._storm
        if self._now - storm.time < STORM_SECONDS:
            late = [each for each in due if each.alert.labels["cause"] in storm.causes]
            due = [each for each in due if each.alert.labels["cause"] not in storm.causes]
        batches = [([each], "") for each in due]
        services = {each.alert.labels["service"] for each in due}
        if len(services) >= MANY_SERVICES or len(due) > MANY_PROBLEMS:
            batches = [(due, _key(first_of_many=due[0].problem))]
        return [*batches, (late, storm.key)] if late else batches

    def _announce(self, batch: list[_Owed], storm_key: str) -> bool:
        # An alert that is still open in PagerDuty keeps its key, or it would never be closed.
        keys = {
            each.problem: heard.key
            for each in batch
            if (heard := self._heard.get(each.problem)) and heard.state != "ended"
        }
        storm_key = storm_key if len(keys) < len(batch) else ""
        key = storm_key or keys.get(batch[0].problem) or _key(problem=batch[0].problem)
        news = [(each.news, self._json(each.alert)) for each in batch]
        if not self._delivery.send(key, news_message(key, news, self._public_url), self._now):
            return False
        self._sent.append(self._now)
        if storm_key:
            causes = frozenset(each.alert.labels["cause"] for each in batch)
            same = self._storm.causes if self._storm.key == key else frozenset()
            self._storm = _Storm(self._now, key, causes | same)
        for each in batch:
            self._record(each.problem, _heard(each.alert, keys.get(each.problem, key), self._now))
        return True

    def _end(self, ended: list[str], alerts: dict[str, Alert]) -> bool:
        if not ended:
            return True
        others = self._heard.keys() - set(ended)
        still_open = {self._heard[p].key for p in others if self._heard[p].state != "ended"}
        batches: dict[str, list[str]] = {}
        for problem in ended:
            together = not self._pager and len(ended) >= MANY_SERVICES
            batches.setdefault(_key() if together else self._heard[problem].key, []).append(problem)
        settled = True
        for key, problems in batches.items():
            endings = [(self._heard[p].summary, p, alerts.get(p)) for p in problems]
            body = ending_message(key, endings, self._now, self._public_url)
            # An alert in PagerDuty closes with the last of the problems that share it.
            if (self._pager and key in still_open) or self._delivery.send(key, body, self._now):
                for problem in problems:
                    self._record(problem, replace(self._heard[problem], state="ended"))
            else:
                settled = False
        return settled

    def _json(self, alert: Alert) -> Json:
        return alert_json(PROBLEM, alert, self._public_url)

    def _record(self, problem: str, heard: Heard) -> Heard:
        self.ledger.record(PROBLEM.name, problem, replace(heard, time=self._now))
        return self._heard[problem]


def _news(alert: Alert, heard: Heard | None, failing: bool, now: float) -> News | None:
    """For a problem that is open or regressed. It is `failing` if it has lately failed."""
    current, regressed = _heard(alert, "", now), alert.row["state"] == "regressed"
    if not failing:
        return None
    if heard is None:
        return "regressed" if regressed else "new"
    if regressed and (heard.state == "ended" or current.closed > heard.closed):
        return "regressed"
    measures = [(each.critical, each.rejecting, each.surge) for each in (current, heard)]
    if any(after > before for after, before in zip(*measures, strict=True)):
        return "worse"
    if heard.state == "ended" and heard.unattributed:
        return "new"
    since_then = int(alert.row["found"]) / 1000 > heard.announced
    reminder = since_then and now - heard.announced >= DAY
    return "still failing" if reminder or heard.state != "firing" else None


def _heard(alert: Alert, key: str, now: float) -> Heard:
    row = alert.row
    return Heard(
        time=now,
        announced=now,
        key=key,
        summary=PROBLEM.annotations["summary"].format_map(row),
        scope=(row["service"], row["environment"], row["kind"]),
        unattributed=row["cause"] == PRODUCER_UNSEEN,
        critical=_critical(alert),
        closed=int(row["closed"]),
        rejecting=row["rejecting"] == "1",
        surge=int(row["surge"]),
    )


def _critical(alert: Alert) -> bool:
    return alert.labels["severity"] == "critical"


def _key(**labels: str) -> str:
    return msgspec.json.encode({"alertname": PROBLEM.name} | labels).decode()
