"""Decides what one contact is owed, and delivers it at least once."""

import logging
from collections.abc import Sequence

from prefixwatch.alerts.notifier.contacts import Contact, Refused, Unreachable
from prefixwatch.alerts.notifier.evaluator import Alert, Evaluator
from prefixwatch.alerts.notifier.ledger import Ledger, Told
from prefixwatch.alerts.notifier.messages import alert_json, notification, resolved
from prefixwatch.alerts.rule import Rule
from prefixwatch.alerts.snoozes import active_snoozes
from prefixwatch.processors.store.database import Database

BURST = 10
"""A group's first alerts go out as they come. After these, the waits between notifications grow."""
WAITS = (1, 5, 25, 125, 300)
CALM_SECONDS = 900
"""A group that had no notification for this long starts afresh."""
MAX_RETRY_SECONDS = 30
SNOOZE_SECONDS = 5
OVERLAP_SECONDS = 60
"""A finding is dated a little before it can be read."""

log = logging.getLogger(__name__)


class Dispatcher:
    """For one thread. Any call may raise DATABASE_ERRORS, and can then be made again."""

    def __init__(
        self, database: Database, evaluator: Evaluator, contact: Contact, public_url: str
    ) -> None:
        self._database, self._evaluator = database, evaluator
        self._contact, self._public_url = contact, public_url
        self._ledger = Ledger(database, contact.kind, contact.rules)
        self._retries: dict[str, tuple[float, float]] = {}
        """When to try a group again, and the wait before that. The key '' is for all groups."""
        self._snoozed: dict[str, tuple[float, set[str]]] = {}
        """When a group was found to be snoozed, and its alerts then."""

    def dispatch(self, last: bool = False) -> None:
        """With `last`, nothing waits for its turn."""
        now = self._database.now() / 1e6
        if last:
            self._retries.clear()
        self._ledger.save(now)
        for rule in self._contact.rules:
            # Events that a contact is owed stay in view, however long it or we have been down.
            since = self._ledger.until[rule.name] - OVERLAP_SECONDS
            behind = rule.events and not rule.pending and since < now - rule.window
            evaluation = self._evaluator.latest(rule, since if behind else None)
            groups = evaluation.groups
            if rule.resolves:
                groups = {key: [] for key in self._ledger.told[rule.name]} | groups
            # What only the wider window shows is over, and needs no reminder.
            remind = now - rule.reminder if rule.reminder and not behind else 0
            owed = [not self._settle(rule, *group, now, remind, last) for group in groups.items()]
            if not any(owed):
                self._ledger.until[rule.name] = evaluation.time

    def _settle(
        self, rule: Rule, key: str, alerts: list[Alert], now: float, remind: float, last: bool
    ) -> bool:
        """Returns whether the contact is now owed nothing about this group."""
        told = self._told(rule, key)
        if not _news(alerts, told, remind) and not _over(alerts, told):
            return True
        present = {alert.fingerprint for alert in alerts}
        checked, snoozed = self._snoozed.get(key, (0, set()))
        if present == snoozed and now < checked + SNOOZE_SECONDS:
            return True
        held = now < told.time + told.wait and not last
        if held or any(now < self._retries.get(scope, (0, 0))[0] for scope in ("", key)):
            return False

        self._ledger.refresh(rule)
        told = self._told(rule, key)
        if _over(alerts, told):
            body = notification(key, resolved(told.alerts, now), 0, self._public_url)
            return self._send(rule, key, body, Told(now), now)
        snoozes = active_snoozes(self._database)
        awake = [alert for alert in alerts if not any(s.covers(alert.labels) for s in snoozes)]
        if news := _news(awake, told, remind):
            return self._announce(rule, key, awake, news, now)
        if len(awake) < len(alerts):
            self._snoozed[key] = now, present
        return True

    def _announce(
        self, rule: Rule, key: str, alerts: list[Alert], news: list[Alert], now: float
    ) -> bool:
        told, row = self._told(rule, key), news[0].row
        total = int(row.get("total", 0))
        unlisted = max(min(total - told.total, int(row.get("incidents", 0))) - len(news), 0)
        calm = now - told.time > CALM_SECONDS
        streak = len(news) + (0 if calm else told.streak)
        longer = next((wait for wait in WAITS[1:] if calm or wait > told.wait), WAITS[-1])
        sent = [alert_json(rule, alert, self._public_url) for alert in news]
        after = Told(
            time=now,
            fingerprints={alert.fingerprint for alert in alerts if alert.firing}
            | {alert.fingerprint for alert in alerts} & told.fingerprints,
            total=total,
            streak=streak,
            wait=WAITS[0] if streak < BURST else longer,
            alerts=sent if rule.resolves else [],
        )
        return self._send(
            rule, key, notification(key, sent, unlisted, self._public_url), after, now
        )

    def _send(self, rule: Rule, key: str, body: dict[str, object], after: Told, now: float) -> bool:
        try:
            self._contact.send(body)
        except (Refused, Unreachable) as error:
            if not self._retries:
                log.warning("Cannot notify %s, and will keep trying: %s", self._contact.kind, error)
            # A body that the contact will never take must not hold up the other groups.
            scope = key if isinstance(error, Refused) else ""
            wait = min(self._retries.get(scope, (0, 0.5))[1] * 2, MAX_RETRY_SECONDS)
            self._retries[scope] = self._database.now() / 1e6 + wait, wait
            return False
        self._retries.pop("", None)
        self._retries.pop(key, None)
        log.info("Notified %s of %s", self._contact.kind, rule.name)
        self._ledger.record(rule, key, after)
        return True

    def _told(self, rule: Rule, key: str) -> Told:
        return self._ledger.told[rule.name].get(key) or Told()


def _news(alerts: Sequence[Alert], told: Told, remind: float) -> list[Alert]:
    """The alerts that the contact has not heard of, or all if it was last told before `remind`."""
    firing = [alert for alert in alerts if alert.firing]
    new = [alert for alert in firing if alert.fingerprint not in told.fingerprints]
    return new or (firing if told.time < remind else [])


def _over(alerts: Sequence[Alert], told: Told) -> bool:
    return bool(told.alerts) and not alerts
