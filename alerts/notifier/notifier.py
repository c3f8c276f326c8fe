"""A thread for each contact, so that a slow one delays no other."""

import logging
import threading
from typing import Self

from prefixwatch.alerts.notifier.contacts import Contact, contacts
from prefixwatch.alerts.notifier.dispatcher import Dispatcher
from prefixwatch.alerts.notifier.evaluator import Evaluator
from prefixwatch.alerts.settings import Alerting
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database

TICK_SECONDS = 0.5
WOKEN_TICK_SECONDS = 0.1

log = logging.getLogger(__name__)


class Notifier:
    """A context manager. Leaving it makes a last attempt at all that is owed."""

    def __init__(self, database: Database, alerting: Alerting, own_url: str) -> None:
        self._database = database
        self._public_url = (alerting.public_url or own_url).rstrip("/")
        everyone = contacts(alerting)
        rules = {rule for contact in everyone for rule in contact.rules}
        self._evaluator = Evaluator(database, rules, alerting.waste_per_hour)
        self._changed, self._stopping = threading.Condition(), False
        self._threads = [
            threading.Thread(
                target=self._run, args=[contact], name=f"prefixwatch-{contact.kind}", daemon=True
            )
            for contact in everyone
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._evaluator.expire()
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def wake(self) -> None:
        """There are new findings. It returns at once."""
        with self._changed:
            if not self._evaluator.woken:
                self._changed.notify_all()
            self._evaluator.wake()

    def _run(self, contact: Contact) -> None:
        dispatcher, failing = None, False
        while True:
            last = self._stopping
            try:
                dispatcher = dispatcher or Dispatcher(
                    self._database, self._evaluator, contact, self._public_url
                )
                dispatcher.dispatch(last)
                failing = False
            except Exception as error:
                if not failing:
                    unexpected = not isinstance(error, DATABASE_ERRORS)
                    log.error("Cannot evaluate the alert rules: %s", error, exc_info=unexpected)
                failing = True
            if last:
                return
            with self._changed:
                soon = self._evaluator.woken and not failing
                if not self._stopping:
                    self._changed.wait(WOKEN_TICK_SECONDS if soon else TICK_SECONDS)
