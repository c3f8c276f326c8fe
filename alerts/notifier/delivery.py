"""Sends to one contact: when to try again after a failure, and whether the contact is well."""

import logging
from typing import NamedTuple

from prefixwatch.alerts.notifier.contacts import Contact, Undelivered
from prefixwatch.alerts.notifier.messages import Json

MAX_RETRY_SECONDS = 30
PATIENCE_SECONDS = 60
"""Other contacts are told of a refusal at once, and of any other failure after this long."""

_EVERY_GROUP = ""

log = logging.getLogger(__name__)


class Failure(NamedTuple):
    error: Undelivered
    since: float
    tried: float
    wait: float


class Delivery:
    """One thread sends. Any may read `failure` and the counts."""

    def __init__(self, contact: Contact) -> None:
        self.contact = contact
        self.sent = self.failed = 0
        self._failures: dict[str, Failure] = {}

    @property
    def failure(self) -> Failure | None:
        """The one that has lasted longest."""
        return min(self._failures.copy().values(), key=lambda each: each.since, default=None)

    def is_ready(self, group: str, now: float) -> bool:
        failures = filter(None, map(self._failures.get, (_EVERY_GROUP, group)))
        return all(now >= failure.tried + failure.wait for failure in failures)

    def hurry(self) -> None:
        """The next attempts will not wait."""
        self._failures = {scope: each._replace(wait=0) for scope, each in self._failures.items()}

    def forget(self, now: float, lasting_too: bool = False) -> None:
        """Drops the failures of notifications that are no longer owed, so no longer tried."""
        self._failures = {
            scope: each
            for scope, each in self._failures.items()
            if now - each.tried < 4 * MAX_RETRY_SECONDS or (each.error.lasting and not lasting_too)
        }

    def send(self, group: str, body: Json, now: float) -> bool:
        if not self.is_ready(group, now):
            return False
        try:
            self.contact.send(body)
        except Undelivered as error:
            self.failed += 1
            # A body that the contact will never take must not hold up the other groups.
            scope = group if error.body_only else _EVERY_GROUP
            if not self._failures:
                log.warning("Cannot notify %s, and will keep trying: %s", self.contact.kind, error)
            before = self._failures.get(scope, Failure(error, now, now, 0.5))
            wait = min(max(before.wait * 2, 1), MAX_RETRY_SECONDS)
            self._failures[scope] = Failure(error, before.since, now, wait)
            return False
        self.sent += 1
        for scope in (_EVERY_GROUP, group):
            self._failures.pop(scope, None)
        self.forget(now, lasting_too=True)
        log.info("Notified %s of %s", self.contact.kind, body["groupLabels"]["alertname"])
        return True
