"""A thread for each contact, so that a slow one delays no other."""

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from prefixwatch.alerts.notifier.contacts import contacts
from prefixwatch.alerts.notifier.courier import Courier
from prefixwatch.alerts.notifier.delivery import PATIENCE_SECONDS, Delivery
from prefixwatch.alerts.notifier.evaluator import EVERY_PROBLEM, Evaluator, Row
from prefixwatch.alerts.rules import CONTACT_FAILING, PROCESSING_FAILING, RULES_FAILING
from prefixwatch.alerts.settings import Alerting
from prefixwatch.processors.store.database import Database

TICK_SECONDS = 0.5
WOKEN_TICK_SECONDS = 0.1
QUOTED_CHARACTERS = 300


class Notifier(Collector):
    """A context manager. Leaving it makes a last attempt at all that is owed."""

    def __init__(
        self,
        database: Database,
        alerting: Alerting,
        own_url: str,
        metrics: CollectorRegistry | None = None,
    ) -> None:
        public_url, everyone = (alerting.public_url or own_url).rstrip("/"), contacts(alerting)
        rules = {
            EVERY_PROBLEM if rule.query == "problems" else rule
            for contact in everyone
            for rule in contact.rules
        }
        self._evaluator = Evaluator(database, rules, alerting.waste_per_hour)
        self._evaluator.known_here = {
            CONTACT_FAILING: self._failing_contacts,
            RULES_FAILING: lambda: _rows("rule", self._failing_rules()),
        }
        self.couriers = [
            Courier(database, self._evaluator, Delivery(contact), public_url)
            for contact in everyone
        ]
        self._changed, self._stopping = threading.Condition(), False
        self._threads = [
            threading.Thread(
                target=self._run, args=[courier], name=f"prefixwatch-{contact.kind}", daemon=True
            )
            for contact, courier in zip(everyone, self.couriers, strict=True)
        ]
        if metrics:
            metrics.register(self)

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

    def watch(
        self, health: Callable[[], Mapping[str, Any]], errors: Callable[[], Mapping[str, str]]
    ) -> None:
        """Alerts on the tasks of this process that fail, which a full disk could not record."""
        self._evaluator.known_here[PROCESSING_FAILING] = lambda: _rows(
            "task", {task: errors().get(task, "") for task in health()["failing"]}
        )

    def wake(self) -> None:
        """There are new findings. It returns at once."""
        with self._changed:
            if not self._evaluator.woken:
                self._changed.notify_all()
            self._evaluator.wake()

    def collect(self) -> Iterator[Metric]:
        """For /metrics."""
        failing = GaugeMetricFamily(
            "prefixwatch_contact_failing", "1 while it takes no notification.", labels=["contact"]
        )
        words = GaugeMetricFamily(
            "prefixwatch_contact_error_info", "What it answers.", labels=["contact", "error"]
        )
        attempts = CounterMetricFamily(
            "prefixwatch_notifications", "Attempts to notify.", labels=["contact", "result"]
        )
        for delivery in (courier.delivery for courier in self.couriers):
            kind, failure = delivery.contact.kind, delivery.failure
            failing.add_metric([kind], bool(failure))
            if failure:
                words.add_metric([kind, str(failure.error)], 1)
            attempts.add_metric([kind, "sent"], delivery.sent)
            attempts.add_metric([kind, "failed"], delivery.failed)
        yield from (failing, words, attempts)
        yield GaugeMetricFamily(
            "prefixwatch_rules_failing", "Alert rules that cannot run.", len(self._failing_rules())
        )

    def _failing_contacts(self) -> list[Row]:
        errors = {
            courier.delivery.contact.kind: str(failure.error)
            for courier in self.couriers
            if (failure := courier.delivery.failure)
            and (failure.error.lasting or failure.tried - failure.since >= PATIENCE_SECONDS)
        }
        return _rows("contact", errors)

    def _failing_rules(self) -> dict[str, str]:
        errors = self._evaluator.failing_rules
        for courier in self.couriers:
            errors |= courier.errors.copy()
        return errors

    def _run(self, courier: Courier) -> None:
        while True:
            last = self._stopping
            courier.run(last)
            if last:
                return
            with self._changed:
                soon = self._evaluator.woken and not courier.errors
                if not self._stopping:
                    self._changed.wait(WOKEN_TICK_SECONDS if soon else TICK_SECONDS)


def _rows(label: str, errors: Mapping[str, str]) -> list[Row]:
    return [
        {label: name, "error": error[:QUOTED_CHARACTERS], "value": 1}
        for name, error in sorted(errors.items())
    ]
