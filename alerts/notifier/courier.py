"""All that is done for one contact in one round. A step that fails holds up no other."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from prefixwatch.alerts.notifier.delivery import Delivery
from prefixwatch.alerts.notifier.dispatcher import Dispatcher
from prefixwatch.alerts.notifier.evaluator import Evaluator, NoAnswer
from prefixwatch.alerts.notifier.ledger import Ledger
from prefixwatch.alerts.notifier.problems import ProblemDispatcher
from prefixwatch.alerts.rules import PROBLEM
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database
from prefixwatch.processors.store.findings import timestamp

RETRY_SECONDS = 5
STATE_SECONDS, FAILING_STATE_SECONDS = 600, 60
"""How often the contact's state is written while it stays the same."""

log = logging.getLogger(__name__)


class Courier:
    """For one thread. Any may read `errors`."""

    def __init__(
        self, database: Database, evaluator: Evaluator, delivery: Delivery, public_url: str
    ) -> None:
        self._database, self._evaluator, self.delivery = database, evaluator, delivery
        self._alerts = Dispatcher(database, evaluator, delivery, public_url)
        self._ledgers: list[Ledger[Any]] = [self._alerts.ledger]
        self._problems = None
        if delivery.contact.kind != "webhook":
            self._problems = ProblemDispatcher(database, evaluator, delivery, public_url)
            self._ledgers.append(self._problems.ledger)
        self.errors: dict[str, str] = {}
        """Of each step that fails for another reason than its query."""
        self._retry_at: dict[str, float] = {}
        self._now, self._written = 0.0, (-float("inf"), "")

    def run(self, last: bool = False) -> None:
        """With `last`, nothing waits for its turn. It raises nothing."""
        self._now = time.time()
        if last:
            self.delivery.hurry()
            self._retry_at.clear()
        ready = self._step("every rule", self._begin)
        self.delivery.forget(self._now)
        if ready and self._problems:
            self._step(PROBLEM.name, partial(self._problems.dispatch, self._now, last))
        for rule in self._alerts.rules:
            if ready or rule in self._evaluator.known_here:
                self._step(rule.name, partial(self._alerts.dispatch, rule, self._now, last))
        if ready:
            self._step("saving what was sent", self._save)

    def _begin(self) -> None:
        self._now = self._database.now() / 1e6
        for ledger in self._ledgers:
            if not ledger.loaded:
                ledger.load()

    def _save(self) -> None:
        for ledger in self._ledgers:
            ledger.save(self._now)
        failure = self.delivery.failure
        error, (written, before) = str(failure.error) if failure else "", self._written
        if error != before or self._now - written >= (
            FAILING_STATE_SECONDS if failure else STATE_SECONDS
        ):
            row = {
                "contact": self.delivery.contact.kind,
                "time": timestamp(int(self._now * 1e6)),
                "error": error,
                "failing_since": failure and timestamp(int(failure.since * 1e6)),
            }
            self._database.insert("contact_states", [row])
            self._written = self._now, error

    def _step(self, name: str, step: Callable[[], None]) -> bool:
        if time.time() < self._retry_at.get(name, 0):
            return False
        try:
            step()
        except NoAnswer:
            return False
        except Exception as error:
            if name not in self.errors:
                unexpected = not isinstance(error, DATABASE_ERRORS)
                log.error("The notifier fails at %s: %s", name, error, exc_info=unexpected)
            self.errors[name], self._retry_at[name] = str(error), time.time() + RETRY_SECONDS
            return False
        self.errors.pop(name, None)
        return True
