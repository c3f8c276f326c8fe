"""One processor: stores spans for whoever feeds it, and works on them in the background.

Inserts are triaged and analysed as they come, or under load half a second's worth at a time. Slower
work, which searches the whole database, is done for many inserts together. On a ClickHouse server,
a read may go to a replica that lacks the latest writes, so there all work is done once more when
the replicas have caught up. docs/storage.md says why no crash or race changes the result.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import Self

from prometheus_client import CollectorRegistry, Gauge

from prefixwatch.core.otlp import BadRequest, Unavailable
from prefixwatch.processors.pipeline.analyst import Analyst
from prefixwatch.processors.pipeline.intake import Intake
from prefixwatch.processors.pipeline.rollup import roll_up
from prefixwatch.processors.pipeline.stage import RETRY_SECONDS, Failures, Stage
from prefixwatch.processors.pipeline.triage import suspect_orphans, triage
from prefixwatch.processors.pipeline.upkeep import Upkeep
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database
from prefixwatch.processors.store.disk import require_room
from prefixwatch.processors.store.heartbeats import (
    HEARTBEAT_SECONDS,
    Heartbeat,
    abandoned,
    mark_adopted,
)
from prefixwatch.processors.store.ingest import Inserter
from prefixwatch.processors.store.window import Window

MAX_UNANALYSED_BYTES = 256 * 2**20
"""Past this, `store` waits: alerts that come late are worse than senders that must queue."""
STORE_WAIT_SECONDS = 5
SILENT_SECONDS = 3 * HEARTBEAT_SECONDS
"""After this long without a heartbeat, a processor's unfinished work is taken over."""
RECHECK_SECONDS = 5
"""The least age of work that is done again, since a large part replicates slower than a marker."""
REPLAY_SECONDS = 5

log = logging.getLogger(__name__)


class Pipeline:
    """Use it as a context manager, on a migrated database. Leaving it finishes what is stored."""

    def __init__(
        self,
        database: Database,
        metrics: CollectorRegistry | None = None,
        on_findings: Callable[[], None] = lambda: None,
    ) -> None:
        metrics = metrics or CollectorRegistry()
        self.database, self._writer = database, secrets.randbits(63)
        self.heartbeat = Heartbeat(database, self._writer, metrics)
        self._on_error = partial(self.heartbeat.count, "analysis_errors")
        self._analyst = Analyst(database, on_findings, self._on_error, final=False)
        self._on_findings = on_findings
        self._failures = Failures()
        self._stopping, self._hurrying = threading.Event(), threading.Event()
        self._upkeep = Upkeep(database, self.heartbeat, self._failures)

        # Stages must get their windows in order, so inserts take turns.
        self._inserter, self._inserting = Inserter(database, self._writer), threading.Lock()
        self._analysed_until = self._summed_until = self._inserter.received
        self._last_refused: Sequence[bytes] = ()
        unreadable = partial(self.heartbeat.count, "dead_letters")
        journal = database.journal_folder
        self._intake = Intake(journal, self._insert, unreadable) if journal else None

        # This is held until an analysis has written its `awaits`, so the next triage sees them.
        self._analysing = threading.Lock()
        self._orphans: set[int] = set()
        # The rests let work gather, since most of its cost is the same for one span as for many.
        self._analysis = Stage("analysing", self._analyse, lambda took: min(4 * took, 0.5))
        self._search = Stage("searching", self._search_orphans, lambda took: 0.5)
        self._sums = Stage("summing", self._sum, lambda took: min(max(1, 19 * took), 15))
        self._recheck = Stage("rechecking", self._do_again, lambda took: 0)
        self._stages = (self._analysis, self._search, self._sums, self._recheck)
        tasks: list[Callable[[], None]] = [
            self._keep_watch,
            partial(self._upkeep.run, self._stopping),
            partial(self._upkeep.keep_replaying, self._stopping, lambda: self.lag_seconds),
            *(partial(stage.run, self._failures) for stage in self._stages),
        ]
        if self._intake:
            tasks.append(partial(self._intake.run, partial(self._failures.report, "storing")))
        self._threads = [threading.Thread(target=task, daemon=True) for task in tasks]
        lag = Gauge("prefixwatch_lag_seconds", "Wait of the oldest span.", registry=metrics)
        lag.set_function(lambda: self.lag_seconds)

    def __enter__(self) -> Self:
        with suppress(*DATABASE_ERRORS):
            self._upkeep.look_around()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._hurrying.set()
        for stage in self._stages:
            stage.stop()
        if self._intake:
            self._intake.stop()
        for thread in self._threads:
            thread.join()
        try:
            self._drain(closed=True)
            self._upkeep.replay(REPLAY_SECONDS)
        except DATABASE_ERRORS as error:
            log.warning("The next processor to run will finish the analysis: %s", error)

    def receive(self, requests: Sequence[bytes]) -> dict[int, BadRequest]:
        """Like `store`, but in a data folder small requests go to the journal first."""
        deadline = time.monotonic() + STORE_WAIT_SECONDS
        self._wait_for_the_analysis()
        intake = None if "storing" in self.errors else self._intake
        if intake and intake.take(requests, deadline - time.monotonic()):
            return {}
        return self._store_now(requests)

    def store(self, requests: Sequence[bytes]) -> dict[int, BadRequest]:
        """A core.otlp.Sink: once it returns, the spans are on disk and will be analysed."""
        self._wait_for_the_analysis()
        return self._store_now(requests)

    def settle(self, replay: bool = True) -> None:
        """Returns once all that was stored shows in every view. Raises DATABASE_ERRORS.

        Without `replay`, the opportunities of reports are left to the background.
        """
        self._adopt()
        self._hurrying.set()
        try:
            self._drain()
            if replay:
                self._upkeep.replay(REPLAY_SECONDS)
        finally:
            if not self._stopping.is_set():
                self._hurrying.clear()

    @property
    def lag_seconds(self) -> float:
        return self.heartbeat.upstream_lag + self._analysis.lag_seconds

    @property
    def errors(self) -> Mapping[str, str]:
        """The error of each task that is failing. It may name paths, so it is not for `health`."""
        return self._failures.errors.copy()

    def health(self) -> dict[str, object]:
        failing = sorted(self.errors)
        return {
            "status": "failing" if failing else "ok",
            "failing": failing,
            "lag_seconds": round(self.lag_seconds, 3),
            "backlog": self.heartbeat.backlog,
            "disk_low": self.heartbeat.disk.low,
            "damaged_parts": self.heartbeat.damaged_parts,
            **self.heartbeat.totals,
        }

    def _wait_for_the_analysis(self) -> None:
        if not self._analysis.has_room(MAX_UNANALYSED_BYTES, STORE_WAIT_SECONDS):
            self.heartbeat.count("refusals")
            raise Unavailable("the analysis is behind")

    def _store_now(self, requests: Sequence[bytes]) -> dict[int, BadRequest]:
        try:
            return self._insert_if_room(requests)
        except DATABASE_ERRORS as error:
            self.heartbeat.count("refusals")
            self._last_refused = requests
            self._failures.report("storing", error)
            raise Unavailable("ClickHouse cannot store spans now; see the server's log") from error

    def _insert_if_room(self, requests: Sequence[bytes]) -> dict[int, BadRequest]:
        if self.database.folder:
            require_room(self.database.folder, sum(map(len, requests)))
        return self._insert(requests)

    def _insert(self, requests: Sequence[bytes]) -> dict[int, BadRequest]:
        with self._inserting:
            # Others finish only the work of a processor whose last heartbeat says that it is
            # open, and they may have closed this one's record while it was silent.
            if self.heartbeat.overdue:
                self._beat()
            try:
                stored_any, refused = self._inserter.insert(requests)
            except DATABASE_ERRORS:
                # Part of it may be stored, and the sender may never come back with the rest.
                self._hand_on(0)
                raise
            if stored_any:
                self._hand_on(sum(map(len, requests)))
        self.heartbeat.count("dead_letters", len(refused))
        if stored_any or requests is self._last_refused:
            self._last_refused = ()
            self._failures.report("storing", None)
        return refused

    def _hand_on(self, size: int) -> None:
        stored = Window(self._writer, self._inserter.received, self._inserter.received)
        self._analysis.add(stored, size)
        self._sums.add(stored)

    def _drain(self, closed: bool = False) -> None:
        if self._intake:
            self._intake.flush()
        with ThreadPoolExecutor(1) as beside:
            summing = beside.submit(self._sums.drain)
            self._analysis.drain()
            self._search.drain()
            summing.result()
        self._recheck.drain()
        self._beat(closed)
        self.database.catch_up()

    def _analyse(self, window: Window) -> None:
        # This wait is only so that the alert need not wait for the recheck.
        time.sleep(min(self.database.lag_seconds, 2))
        with self._analysing:
            spans, suspects, orphans = triage(self.database, window)
            self._analyst.analyse(suspects)
            self._orphans |= orphans
        if self.database.embedded:
            self.heartbeat.count("spans", spans)
        self._search.add(window)

    def _search_orphans(self, window: Window) -> None:
        with self._analysing:
            # The analysis may have gone past `window` since it was taken.
            onwards = window._replace(until=self._inserter.received)
            self._analyst.analyse(suspect_orphans(self.database, onwards, self._orphans))
            self._orphans.clear()
        if self.database.embedded:
            self._analysed_until = window.until
        else:
            self._recheck.add(window)

    def _sum(self, window: Window) -> None:
        roll_up(self.database, window)
        self._summed_until = window.until

    def _do_again(self, window: Window) -> None:
        self._hurrying.wait(RECHECK_SECONDS)
        # The first analysis has counted its errors.
        self.heartbeat.count("spans", self._finish(window, on_error=lambda: None))
        self._analysed_until = window.until

    def _finish(self, window: Window, on_error: Callable[[], None]) -> int:
        """Does all the work of a window, on reads that have caught up. Returns its spans."""
        self.database.catch_up()
        # On a server, a final analysis looks out for concurrent ones by itself. It waits for
        # replicas as it goes, so it must not hold up the prompt one.
        with self._analysing if self.database.embedded else nullcontext():
            spans, suspects, orphans = triage(self.database, window)
            suspects |= suspect_orphans(self.database, window, orphans)
            Analyst(self.database, self._on_findings, on_error).analyse(suspects)
        roll_up(self.database, window)
        return spans

    def _keep_watch(self) -> None:
        adopting = True
        while not self._stopping.is_set():
            # A heartbeat is far smaller than spans, so only storing those again shows that it
            # works. Senders cannot be relied on for that, as an unhealthy server may get none.
            if requests := self._last_refused:
                with suppress(*DATABASE_ERRORS):
                    self._insert_if_room(requests)
            with self._failures.reporting("reporting"):
                self._beat()
                if adopting:
                    self._adopt()
                    adopting = not self.database.embedded  # No other can start in our folder.
            self._stopping.wait(RETRY_SECONDS if "reporting" in self.errors else HEARTBEAT_SECONDS)

    def _adopt(self) -> None:
        embedded = self.database.embedded
        for window in abandoned(self.database, self._writer, 0 if embedded else SILENT_SECONDS):
            spans = self._finish(window, self._on_error)
            mark_adopted(self.database, window)
            log.info("Finished the last %d spans of a processor that had stopped", spans)

    def _beat(self, closed: bool = False) -> None:
        settled_until = min(self._analysed_until, self._summed_until)
        self.heartbeat.write(settled_until, self.lag_seconds, sorted(self.errors), closed)
