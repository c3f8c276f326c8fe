"""A processor's slow work: the disk, damaged data, prices, sums by conversation and replays."""

import logging
import threading
import time
from collections.abc import Callable

from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.pipeline.pricing import follow_prices
from prefixwatch.processors.pipeline.replays import Replays
from prefixwatch.processors.pipeline.reprice import reprice
from prefixwatch.processors.pipeline.rollup import roll_up
from prefixwatch.processors.pipeline.stage import Failures
from prefixwatch.processors.store import damage
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.disk import Disk, keep_reserve
from prefixwatch.processors.store.heartbeats import Heartbeat
from prefixwatch.processors.store.window import Window

ROUND_SECONDS = 10
_BEHIND_SECONDS, _YIELD_SECONDS = 2, 300
_BEHIND_THE_SUMS = {"usage", "usage_buckets", "rates"}

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, database: Database, heartbeat: Heartbeat, failures: Failures) -> None:
        self._database, self._heartbeat, self._failures = database, heartbeat, failures
        # Alerts and totals are right without the minor tasks, so their failures leave health alone.
        self._minor = Failures()
        self._signs, self._next_check = 0, 0.0
        self._harmed: set[str] = set()
        self._must_reprice, self._next_sums = False, 0.0
        self._replays, self._replaying = Replays(database), threading.Lock()

    def run(self, stopping: threading.Event) -> None:
        last_round = time.monotonic()
        while not stopping.wait(ROUND_SECONDS / 10):
            due = time.monotonic() - last_round >= ROUND_SECONDS
            if due or self._failures.errors:
                with self._failures.reporting("mending"):
                    self._mend()
            if due:
                last_round = time.monotonic()
                with self._failures.reporting("pricing"):
                    self._follow_prices()
                with self._minor.reporting("looking at the disk"):
                    self.look_around()
                with self._minor.reporting("summing conversations"):
                    self._sum_conversations()

    def keep_replaying(self, stopping: threading.Event, lag_seconds: Callable[[], float]) -> None:
        rest, began = 2.0, time.monotonic()
        while not stopping.wait(rest):
            # A replay slows the analysis by a third, but a lasting lag must not end all replays.
            if lag_seconds() > _BEHIND_SECONDS and time.monotonic() - began < _YIELD_SECONDS:
                rest = 2.0
                continue
            began = time.monotonic()
            more_is_due = self.replay(2, patient=True)
            # Nobody is paged by a replay, so it gets a 400th of the time unless it is behind.
            took = time.monotonic() - began
            rest = min(max(2, took * (4 if more_is_due else 400)), 120)

    def replay(self, seconds: float, patient: bool = False) -> bool:
        """True if more is due."""
        with self._replaying, self._minor.reporting("replaying the cache"):
            return self._replays.catch_up(seconds, patient)
        return False

    def look_around(self) -> None:
        """Gives the heartbeat the state of the disk."""
        disk, was_low = self._database.space(), self._heartbeat.disk.low
        if disk.low and not was_low:
            _warn_of(disk)
        self._heartbeat.disk = disk
        if self._database.folder:
            keep_reserve(self._database.folder)
        parts = damage.parts_set_aside(self._database)
        if len(parts) > self._heartbeat.damaged_parts:
            log.error("Damaged data lies set aside in %s", ", ".join(parts))
        self._heartbeat.damaged_parts = len(parts)

    def _sum_conversations(self) -> None:
        """A bucket goes quiet only every five minutes, so after a look in vain it can rest."""
        if time.monotonic() >= self._next_sums and not sum_conversations(self._database):
            self._next_sums = time.monotonic() + 6 * ROUND_SECONDS

    def _follow_prices(self) -> None:
        """Another processor may have put new ones in force, after which this one used the old."""
        if not self._database.embedded:
            self._must_reprice |= follow_prices(self._database)
        if self._must_reprice:
            reprice(self._database)
            self._must_reprice = False

    def _mend(self) -> None:
        database, began = self._database, time.monotonic()
        if began >= self._next_check and damage.signs_of_damage(database) not in (0, self._signs):
            self._harmed |= damage.set_aside_damaged_parts(database)
            self._signs = damage.signs_of_damage(database)
            # A check reads everything, and on a shared server the signs may not be ours.
            self._next_check = began + 10 * (time.monotonic() - began)
            self.look_around()
        rebuild(database, self._harmed)
        self._harmed = set()


def rebuild(database: Database, harmed: set[str]) -> None:
    """Makes again what these tables have lost, as far as the spans allow without an analysis."""
    for table in harmed:
        damage.refill(database, table)
    if harmed & _BEHIND_THE_SUMS:
        roll_up(database, Window(None, 0, database.now()))


def _warn_of(disk: Disk) -> None:
    log.warning(
        "The database's disk has only %d MiB free. Free some space, or shorten --retention-days.",
        disk.free >> 20,
    )
