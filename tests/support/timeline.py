"""The notifier, on a clock that moves when it is told to."""

from datetime import UTC, datetime
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from prefixwatch.alerts.notifier import Notifier, courier, evaluator
from tests.support.history import History


class Timeline(History):
    def __init__(self, database, alerting, monkeypatch):
        super().__init__(database, datetime.now(UTC))
        self.alerting, self.minute = alerting, 0
        monkeypatch.setattr(database, "now", lambda: round(self.seconds() * 1e6))
        monkeypatch.setattr(evaluator, "time", SimpleNamespace(monotonic=self.seconds))
        monkeypatch.setattr(courier, "time", SimpleNamespace(time=self.seconds))
        self.restart()

    def seconds(self):
        return self.at(self.minute).timestamp()

    def restart(self, beside=False):
        """With `beside`, the notifier that ran so far goes on, as another processor's would."""
        self.metrics = CollectorRegistry()
        notifier = Notifier(self.database, self.alerting, "https://watch.example", self.metrics)
        self.notifiers = [notifier, *(self.notifiers if beside else ())]

    def run(self, *minutes):
        for self.minute in minutes:
            self.heartbeats(self.minute - 0.1)
            for notifier in self.notifiers:
                notifier.wake()
                for each in notifier.couriers:
                    each.run()

    def settle(self, *minutes):
        """Runs at each of these, and again once problems have had their moment to gather."""
        self.run(*(minute + later for minute in minutes for later in (0, 0.1)))
