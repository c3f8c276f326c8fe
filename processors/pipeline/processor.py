"""One processor: stores spans for whoever feeds it, and works on them in the background.

Inserts are triaged and analysed as they come, or under load half a second's worth at a time. Slower
work, which searches the whole database, is done for many inserts together. docs/storage.md says why
no crash or race changes the result.
"""

import logging
import secrets
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self

from prometheus_client import CollectorRegistry, Gauge

from prefixwatch.core.otlp import BadRequest, Unavailable
from prefixwatch.processors.pipeline.analyst import Analyst
from prefixwatch.processors.pipeline.conversations import sum_conversations
from prefixwatch.processors.pipeline.rollup import roll_up
from prefixwatch.processors.pipeline.stage import RETRY_SECONDS, Problems, Stage
from prefixwatch.processors.pipeline.triage import suspect_orphans, triage
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database
from prefixwatch.processors.store.heartbeats import (
    HEARTBEAT_SECONDS,
    Heartbeat,
    abandoned,
    mark_adopted,
)
from prefixwatch.processors.store.ingest import insert_requests
from prefixwatch.processors.store.window import Window

MAX_UNANALYSED_BYTES = 256 * 2**20
"""Past this, `store` waits: alerts that come late are worse than senders that must queue."""
STORE_WAIT_SECONDS = 5
CONVERSATION_SECONDS = 10
SILENT_SECONDS = 3 * HEARTBEAT_SECONDS
"""After this long without a heartbeat, a processor's unfinished work is taken over."""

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
        self._database, self._writer = database, secrets.randbits(63)
        self.heartbeat = Heartbeat(database, self._writer, metrics)
        self._analyst = Analyst(
            database, on_findings, lambda: self.heartbeat.count("analysis_errors")
        )
        self._problems, self._stopping = Problems(), threading.Event()
        self._searched_until = self._summed_until = database.now()

        # Held while analysing, so that an arrival's look at `awaits` follows their writing.
        self._analysing = threading.Lock()
        self._orphans: set[int] = set()
        # The rests let work gather, since most of its cost is the same for one span as for many.
        self._analysis = Stage("analysing", self._analyse, lambda took: min(4 * took, 0.5))
        self._search = Stage("searching", self._search_orphans, lambda took: 0.5)
        self._sums = Stage("summing", self._sum, lambda took: max(1, 9 * took))
        self._stages = (self._analysis, self._search, self._sums)
        tasks: list[Callable[[], None]] = [self._keep_watch, self._sum_conversations]
        tasks += [partial(stage.run, self._problems) for stage in self._stages]
        self._threads = [threading.Thread(target=task, daemon=True) for task in tasks]
        lag = Gauge("prefixwatch_lag_seconds", "Wait of the oldest span.", registry=metrics)
        lag.set_function(lambda: self.lag_seconds)

    def __enter__(self) -> Self:
        # While the analysis runs, each read and write of the other threads waits this long for
        # the GIL. At Python's usual 5 ms they would do little else.
        sys.setswitchinterval(0.0005)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for stage in self._stages:
            stage.stop()
        for thread in self._threads:
            thread.join()
        try:
            self._drain(closed=True)
        except DATABASE_ERRORS as error:
            log.warning("The next processor to run will finish the analysis: %s", error)

    def store(self, requests: Sequence[bytes]) -> dict[int, BadRequest]:
        """A core.otlp.Sink: once it returns, the spans are on disk and will be analysed."""
        if not self._analysis.has_room(MAX_UNANALYSED_BYTES, STORE_WAIT_SECONDS):
            self.heartbeat.count("refusals")
            raise Unavailable("the analysis is behind")
        try:
            if self.heartbeat.overdue:
                self._beat()  # nothing is stored in a name that others may have given up on
            since = self._database.now()
            refused = insert_requests(self._database, self._writer, requests)
            stored = Window(self._writer, since, self._database.now())
        except DATABASE_ERRORS as error:
            self.heartbeat.count("refusals")
            self._problems.report("storing", error)
            raise Unavailable("ClickHouse cannot store spans now; see the server's log") from error
        self._problems.report("storing", None)
        self.heartbeat.count("dead_letters", len(refused))
        self._analysis.add(stored, sum(map(len, requests)))
        self._sums.add(stored)
        return refused

    def settle(self, silent_seconds: float = SILENT_SECONDS) -> None:
        """Returns once all that was stored shows in every view. Raises DATABASE_ERRORS."""
        self._adopt(silent_seconds)
        self._drain()

    @property
    def lag_seconds(self) -> float:
        return self.heartbeat.upstream_lag + self._analysis.lag_seconds

    def health(self) -> dict[str, object]:
        failing = sorted(self._problems.failing)
        return {
            "status": "failing" if failing else "ok",
            "failing": failing,
            "lag_seconds": round(self.lag_seconds, 3),
            "backlog": self.heartbeat.backlog,
            **self.heartbeat.totals,
        }

    def _drain(self, closed: bool = False) -> None:
        with ThreadPoolExecutor(1) as beside:
            summing = beside.submit(self._sums.drain)
            self._analysis.drain()
            self._search.drain()
            summing.result()
        self._beat(closed)

    def _analyse(self, window: Window) -> None:
        with self._analysing:
            spans, suspects, orphans = triage(self._database, window)
            self._analyst.analyse(suspects)
            self._orphans |= orphans
        self.heartbeat.count("spans", spans)
        self._search.add(window)

    def _search_orphans(self, window: Window) -> None:
        with self._analysing:
            # The analysis may have gone past `window` since it was taken.
            onwards = window._replace(until=self._database.now()) if self._orphans else window
            self._analyst.analyse(suspect_orphans(self._database, onwards, self._orphans))
            self._orphans.clear()
        self._searched_until = window.until

    def _sum(self, window: Window) -> None:
        roll_up(self._database, window)
        self._summed_until = window.until

    def _sum_conversations(self) -> None:
        """Reports are right without these sums, so a failure is no matter of health."""
        problems = Problems()
        while not self._stopping.wait(CONVERSATION_SECONDS):
            try:
                sum_conversations(self._database)
                problems.report("summing conversations", None)
            except Exception as error:
                problems.report("summing conversations", error)

    def _keep_watch(self) -> None:
        while not self._stopping.is_set():
            try:
                self._beat()
                self._problems.report("storing", None)
                self._adopt(SILENT_SECONDS)
                self._problems.report("reporting", None)
            except Exception as error:
                self._problems.report("reporting", error)
            self._stopping.wait(
                RETRY_SECONDS if "reporting" in self._problems.failing else HEARTBEAT_SECONDS
            )

    def _adopt(self, silent_seconds: float) -> None:
        embedded = self._database.embedded
        for window in abandoned(self._database, self._writer, 0 if embedded else silent_seconds):
            with self._analysing:
                spans, suspects, orphans = triage(self._database, window)
                self._analyst.analyse(suspects | suspect_orphans(self._database, window, orphans))
            roll_up(self._database, window)
            mark_adopted(self._database, window)
            log.info("Finished the last %d spans of a processor that had stopped", spans)

    def _beat(self, closed: bool = False) -> None:
        settled_until = min(self._searched_until, self._summed_until)
        self.heartbeat.write(settled_until, self.lag_seconds, closed)
