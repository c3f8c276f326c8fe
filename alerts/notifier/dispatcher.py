"""Decides what one contact is owed, and delivers it at least once."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from prefixwatch.alerts.notifier.contacts import Contact, Refused, Unreachable
from prefixwatch.alerts.notifier.evaluator import Alert, Evaluator, group_key
from prefixwatch.alerts.notifier.ledger import Ledger, Told
from prefixwatch.alerts.notifier.messages import Json, alert_json, notification, resolved
from prefixwatch.alerts.rule import Rule
from prefixwatch.alerts.snoozes import Snooze, active_snoozes
from prefixwatch.processors.store.database import Database

BURST = 10
"""A group's first alerts go out as they come. After these, the waits between notifications grow."""
WAITS = (1, 5, 25, 125, 300)
CALM_SECONDS = 900
"""A group that had no notification for this long starts afresh."""
MAX_RETRY_SECONDS = 30
OVERLAP_SECONDS = 60
"""A finding is dated a little before it can be read."""
PRODUCER_GRACE_SECONDS = 0.5
"""Another replica's hook may hold the producer's span this long, and a page is sent only once."""

_EVERY_GROUP = ""

log = logging.getLogger(__name__)


class _Group(NamedTuple):
    rule: Rule
    key: str
    alerts: list[Alert]
    remind_before: float
    """If it was last notified before this time, it is notified again."""


class _Retry(NamedTuple):
    time: float = 0
    wait: float = 0.5


class Dispatcher:
    """For one thread. Any call may raise DATABASE_ERRORS, and can then be made again."""

    def __init__(
        self, database: Database, evaluator: Evaluator, contact: Contact, public_url: str
    ) -> None:
        self._database, self._evaluator = database, evaluator
        self._contact, self._public_url = contact, public_url
        self._ledger = Ledger(database, contact.kind, contact.rules)
        self._retries: dict[str, _Retry] = {}
        self._snoozes: list[Snooze] | None = None
        self._now, self._last = 0.0, False

    def dispatch(self, last: bool = False) -> None:
        """With `last`, nothing waits for its turn."""
        self._now, self._last, self._snoozes = self._database.now() / 1e6, last, None
        if last:
            self._retries = dict.fromkeys(self._retries, _Retry())
        for rule in self._contact.rules:
            self._dispatch_rule(rule)
            self._ledger.save(self._now)

    def _dispatch_rule(self, rule: Rule) -> None:
        # Events that a contact is owed stay in view, however long it or we have been down.
        since = self._ledger.until[rule.name] - OVERLAP_SECONDS
        behind = rule.events and not rule.pending and since < self._now - rule.window
        evaluation = self._evaluator.latest(rule, since if behind else None)
        # What only the wider window shows is over, and needs no reminder.
        remind_before = self._now - rule.reminder if rule.reminder and not behind else 0
        known = self._ledger.told[rule.name] if rule.resolves else {}
        settled = [
            self._settle(_Group(rule, key, evaluation.groups.get(key, []), remind_before))
            for key in [*(known.keys() - evaluation.groups.keys()), *evaluation.groups]
        ]
        if all(settled):
            self._ledger.until[rule.name] = evaluation.time

    def _settle(self, group: _Group, refreshed: bool = False) -> bool:
        """Returns whether the contact is now owed nothing about this group."""
        told = self._ledger.told[group.rule.name].get(group.key) or Told()
        over = told.alerts and not group.alerts
        if not (over or _news(group, told)):
            return True
        group = group._replace(alerts=self._awake(group.alerts))
        if not (news := _news(group, told)) and not over:
            return True
        turn = [self._retries.get(scope, _Retry()).time for scope in (_EVERY_GROUP, group.key)]
        if self._now < max(*turn, 0 if self._last else max(told.time + told.wait, _ripe(news))):
            return False
        if not (refreshed or self._database.embedded):
            self._ledger.load(group.rule)  # another processor may have notified meanwhile
            return self._settle(group, refreshed=True)
        if over:
            body = notification(group.key, resolved(told.alerts, self._now), 0, self._public_url)
            return self._send(group, body, Told(self._now))
        return self._announce(group, news, told)

    def _awake(self, alerts: Sequence[Alert]) -> list[Alert]:
        if self._snoozes is None:
            self._snoozes = active_snoozes(self._database)
        return [a for a in alerts if not any(snooze.covers(a.labels) for snooze in self._snoozes)]

    def _announce(self, group: _Group, news: list[Alert], told: Told) -> bool:
        total, active = (int(news[0].row.get(name, 0)) for name in ("total", "active"))
        unlisted = max(min(total - told.total, active) - len(news), 0)
        calm = self._now - told.time > CALM_SECONDS
        streak = len(news) + (0 if calm else told.streak)
        longer = next((wait for wait in WAITS[1:] if calm or wait > told.wait), WAITS[-1])
        after = Told(
            time=self._now,
            total=total,
            streak=streak,
            wait=WAITS[0] if streak < BURST else longer,
        )
        # A restart makes an alert pending again, and it is no news when it fires.
        fired = {
            a.fingerprint for a in group.alerts if a.firing or a.fingerprint in told.fingerprints
        }
        owed = {alert.fingerprint for alert in news}
        for key, part in _by_known_group(group.rule, news).items():
            sent = [alert_json(group.rule, alert, self._public_url) for alert in part]
            left = owed - {alert.fingerprint for alert in part}
            after = replace(
                after, fingerprints=fired - left, alerts=sent if group.rule.resolves else []
            )
            if self._send(group, notification(key, sent, unlisted, self._public_url), after):
                owed, unlisted = left, 0
        return not owed

    def _send(self, group: _Group, body: Json, after: Told) -> bool:
        try:
            self._contact.send(body)
        except (Refused, Unreachable) as error:
            # A body that the contact will never take must not hold up the other groups.
            scope = group.key if isinstance(error, Refused) else _EVERY_GROUP
            if scope not in self._retries:
                log.warning("Cannot notify %s, and will keep trying: %s", self._contact.kind, error)
            wait = min(self._retries.get(scope, _Retry()).wait * 2, MAX_RETRY_SECONDS)
            self._retries[scope] = _Retry(self._database.now() / 1e6 + wait, wait)
            return False
        for scope in (_EVERY_GROUP, group.key):
            self._retries.pop(scope, None)
        log.info("Notified %s of %s", self._contact.kind, group.rule.name)
        self._ledger.record(group.rule, group.key, after)
        return True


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
        if alert.labels.get("cause") == "producer_unseen"
        else 0
        for alert in news
    )
    return min(times, default=0)


def _news(group: _Group, told: Told) -> list[Alert]:
    firing = [alert for alert in group.alerts if alert.firing]
    new = [alert for alert in firing if alert.fingerprint not in told.fingerprints]
    return new or (firing if told.time < group.remind_before else [])
