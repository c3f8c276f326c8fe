"""Decides what one contact is owed about alerts, and delivers it at least once."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from prefixwatch.alerts.notifier.delivery import Delivery
from prefixwatch.alerts.notifier.evaluator import Alert, Evaluation, Evaluator, group_key
from prefixwatch.alerts.notifier.ledger import Ledger, Told
from prefixwatch.alerts.notifier.messages import Json, alert_json, notification, resolved
from prefixwatch.alerts.rule import Rule
from prefixwatch.core.causes import PRODUCER_UNSEEN
from prefixwatch.processors.store.database import Database, chunks

BURST = 10
"""A group's first alerts go out as they come. After these, the waits between notifications grow."""
WAITS = (1, 5, 25, 125, 300)
CALM_SECONDS = 900
"""A group that had no notification for this long starts afresh."""
MANY_GROUPS = 10
"""More groups than this at once share a notification, and the rule then pauses to gather more."""
STORM_SECONDS = 5
MOST_ALERTS = 1000
"""In one shared notification."""
START_SECONDS = 30
"""A process that has just started has not yet tried what failed, and cannot say that it works."""
OVERLAP_SECONDS = 60
"""A finding is dated a little before it can be read."""
PRODUCER_GRACE_SECONDS = 0.5
"""Another replica's hook may hold the producer's span this long, and an alert is sent only once."""


class _Owed(NamedTuple):
    key: str
    alerts: list[Alert]
    """Those that are not snoozed."""
    news: list[Alert]
    """With none, the contact is owed word that the group has ended."""
    told: Told


class Dispatcher:
    """For one thread. A call may raise NoAnswer or DATABASE_ERRORS, and can then be made again."""

    def __init__(
        self, database: Database, evaluator: Evaluator, delivery: Delivery, public_url: str
    ) -> None:
        self._database, self._evaluator = database, evaluator
        self._delivery, self._public_url = delivery, public_url
        contact = delivery.contact
        self.rules = [rule for rule in contact.rules if rule.query != "problems"]
        self.ledger = Ledger(database, contact.kind, [rule.name for rule in self.rules], Told)
        self._paused: dict[Rule, float] = {}
        self._waiting: dict[Rule, set[str]] = {}
        self._now, self._last, self._settled_in = 0.0, False, 0.0

    def dispatch(self, rule: Rule, now: float, last: bool = False) -> None:
        """With `last`, nothing waits for its turn."""
        self._now, self._last = now, last
        self._settled_in = self._settled_in or now + START_SECONDS
        # Events that a contact is owed stay in view, however long it or we have been down.
        since = self.ledger.until.setdefault(rule.name, now) - OVERLAP_SECONDS
        behind = rule.events and not rule.pending and since < now - rule.window
        evaluation = self._evaluator.latest(
            rule, now, since if behind else None, self._resting(rule)
        )
        # What only the wider window shows is over, and needs no reminder.
        remind_before = now - rule.reminder if rule.reminder and not behind else 0
        owed = self._owed(rule, evaluation, remind_before)
        stored = rule not in self._evaluator.known_here
        if stored and any(self._is_due(rule, each) for each in owed):
            self.ledger.load(rule.name)  # another processor, or a restored backup, may have told it
            owed = self._owed(rule, evaluation, remind_before)
        due = [each for each in owed if self._is_due(rule, each)]
        firing, over = [each for each in due if each.news], [e for e in due if not e.news]
        settled = [self._announce(rule, batch) for batch in self._batches(rule, firing)]
        settled += [self._resolve(rule, batch) for batch in self._batches(rule, over)]
        self._waiting[rule] = {each.key for each in owed} - {each.key for each in due}
        if all(settled) and len(due) == len(owed):
            self.ledger.until[rule.name] = evaluation.time

    def _resting(self, rule: Rule) -> set[str] | None:
        """The groups that may not be notified yet, whatever else is found in them.

        It is None if news is about to go out, since any new finding may correct that news.
        """
        groups = self.ledger.told[rule.name].items()
        resting = {key for key, told in groups if self._now < told.time + told.wait}
        return None if self._last or self._waiting.get(rule, set()) - resting else resting

    def _owed(self, rule: Rule, evaluation: Evaluation, remind: float) -> list[_Owed]:
        known, groups, owed = self.ledger.told[rule.name], evaluation.groups, []
        for key in [*(known.keys() - groups.keys() if rule.resolves else ()), *groups]:
            told = known.get(key) or Told()
            # A contact that fails cannot be told so, and need not hear it afterwards.
            kind = self._delivery.contact.kind
            alerts = [each for each in groups.get(key, []) if each.labels.get("contact") != kind]
            if told.alerts and not alerts:
                # Another processor may have announced it since this evaluation.
                sure = self._settled_in if rule in self._evaluator.known_here else told.time
                if evaluation.time >= sure:
                    owed.append(_Owed(key, [], [], told))
            elif _news(alerts, told, remind):
                alerts = self._awake(alerts)
                if news := _news(alerts, told, remind):
                    owed.append(_Owed(key, alerts, news, told))
        return owed

    def _awake(self, alerts: Sequence[Alert]) -> list[Alert]:
        snoozes = self._evaluator.snoozes()
        return [a for a in alerts if not any(snooze.covers(a.labels) for snooze in snoozes)]

    def _is_due(self, rule: Rule, owed: _Owed) -> bool:
        turn = max(owed.told.time + owed.told.wait, _ripe(owed.news), self._paused.get(rule, 0))
        return self._delivery.is_ready(owed.key, self._now) and (self._last or self._now >= turn)

    def _batches(self, rule: Rule, owed: list[_Owed]) -> list[list[_Owed]]:
        """A batch is one notification. PagerDuty needs a key of its own for each group."""
        if len(owed) <= MANY_GROUPS or self._delivery.contact.kind == "pagerduty":
            return [[each] for each in owed]
        self._paused[rule] = self._now + STORM_SECONDS
        return list(chunks(owed, max(MOST_ALERTS // max(len(each.news) for each in owed), 2)))

    def _resolve(self, rule: Rule, batch: list[_Owed]) -> bool:
        key = batch[0].key if len(batch) == 1 else _shared_key(rule)
        alerts = resolved([alert for each in batch for alert in each.told.alerts], self._now)
        if sent := self._send(key, notification(key, alerts, 0, self._public_url)):
            for each in batch:
                self.ledger.record(rule.name, each.key, Told(self._now))
        return sent

    def _announce(self, rule: Rule, batch: list[_Owed]) -> bool:
        news = [alert for each in batch for alert in each.news]
        parts = _by_known_group(rule, news) if len(batch) == 1 else {_shared_key(rule): news}
        left, unlisted = {alert.fingerprint for alert in news}, sum(map(_unlisted, batch))
        for key, part in parts.items():
            alerts = [alert_json(rule, alert, self._public_url) for alert in part]
            body = notification(key, alerts, unlisted, self._public_url)
            if self._send(key, body):
                left, unlisted = left - {alert.fingerprint for alert in part}, 0
                for each in batch:
                    self.ledger.record(rule.name, each.key, self._told(rule, each, left))
        return not left

    def _told(self, rule: Rule, owed: _Owed, left: set[str]) -> Told:
        """What the contact knows of a group once it has had all its news but `left`."""
        before = owed.told
        calm = self._now - before.time > CALM_SECONDS
        streak = len(owed.news) + (0 if calm else before.streak)
        longer = next((wait for wait in WAITS[1:] if calm or wait > before.wait), WAITS[-1])
        # A restart makes an alert pending again, and it is no news when it fires.
        fired = {
            a.fingerprint for a in owed.alerts if a.firing or a.fingerprint in before.fingerprints
        }
        after = Told(
            time=self._now,
            fingerprints=fired - left,
            total=int(owed.news[0].row.get("total", 0)),
            streak=streak,
            wait=WAITS[0] if streak < BURST else longer,
        )
        if not rule.resolves:
            return after
        return replace(after, alerts=[alert_json(rule, a, self._public_url) for a in owed.news])

    def _send(self, key: str, body: Json) -> bool:
        return self._delivery.send(key, body, self._now)


def _shared_key(rule: Rule) -> str:
    return msgspec.json.encode({"alertname": rule.name}).decode()


def _unlisted(owed: _Owed) -> int:
    """New incidents beyond those that the query lists."""
    total, active = (int(owed.news[0].row.get(name, 0)) for name in ("total", "active"))
    return max(min(total - owed.told.total, active) - len(owed.news), 0)


def _by_known_group(rule: Rule, alerts: list[Alert]) -> dict[str, list[Alert]]:
    """Incidents that opened together with no cause may have been given different ones since."""
    parts: dict[str, list[Alert]] = {}
    for alert in alerts:
        parts.setdefault(group_key(rule, alert.labels), []).append(alert)
    return parts


def _ripe(news: list[Alert]) -> float:
    """When the first of these has been given its chance to get a cause."""
    times = (
        alert.began.timestamp() + PRODUCER_GRACE_SECONDS
        if alert.labels.get("cause") == PRODUCER_UNSEEN
        else 0
        for alert in news
    )
    return min(times, default=0)


def _news(alerts: list[Alert], told: Told, remind_before: float) -> list[Alert]:
    """A group that was last notified before `remind_before` is notified again."""
    firing = [alert for alert in alerts if alert.firing]
    new = [alert for alert in firing if alert.fingerprint not in told.fingerprints]
    return new or (firing if told.time < remind_before else [])
