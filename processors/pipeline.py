"""One processor: stores spans for whoever feeds it, and analyses them on a thread of its own.

Each insert is triaged and analysed at once. Slower work, which searches the whole database, is
settled for many inserts together. docs/storage.md says why no crash or race changes the result.
"""

import logging
import secrets
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Self

from prometheus_client import CollectorRegistry, Gauge

from prefixwatch.core.otlp import BadRequest, Unavailable
from prefixwatch.processors.store.analyst import Analyst
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database
from prefixwatch.processors.store.heartbeats import (
    HEARTBEAT_SECONDS,
    Heartbeat,
    abandoned,
    mark_adopted,
)
from prefixwatch.processors.store.ingest import insert_requests
from prefixwatch.processors.store.rollup import roll_up
from prefixwatch.processors.store.triage import Window, suspect_orphans, triage

MAX_UNANALYSED_BYTES = 128 * 2**20
"""Past this, `store` waits: alerts that come late are worse than senders that must queue."""
STORE_WAIT_SECONDS = 5
SETTLE_SECONDS = 1
SETTLE_SHARE = 0.1
"""The most of its time that a processor spends on settling."""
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
        self._thread = threading.Thread(target=self._run, name="prefixwatch-analysis", daemon=True)
        self._stopping = False
        self._problems: dict[str, str] = {}

        self._changed = threading.Condition()
        self._unanalysed: Window | None = None
        self._unanalysed_bytes = 0
        self._waiting_since: float | None = None

        self._working = threading.RLock()
        self._unsettled: Window | None = None
        self._orphans: set[int] = set()
        self._settled_until = database.now()
        self._settle_at = self._adopt_at = 0.0

        lag = Gauge("prefixwatch_lag_seconds", "Wait of the oldest span.", registry=metrics)
        lag.set_function(lambda: self.lag_seconds)

    def __enter__(self) -> Self:
        # While the analysis runs, each read and write of the other threads waits this long for
        # the GIL. At Python's usual 5 ms they would do little else.
        sys.setswitchinterval(0.0005)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join()
        try:
            self._analyse()
            self._settle()
            self._beat(closed=True)
        except DATABASE_ERRORS as error:
            log.warning("The next processor to run will finish the analysis: %s", error)

    def store(self, requests: Sequence[bytes]) -> dict[int, BadRequest]:
        """A core.otlp.Sink: once it returns, the spans are on disk and will be analysed."""
        with self._changed:
            ready = self._changed.wait_for(
                lambda: self._unanalysed_bytes < MAX_UNANALYSED_BYTES, STORE_WAIT_SECONDS
            )
        if not ready:
            self.heartbeat.count("refusals")
            raise Unavailable("the analysis is behind")
        try:
            if self.heartbeat.due:
                self._beat()  # nothing is stored in a name that others may have given up on
            since = self._database.now()
            refused = insert_requests(self._database, self._writer, requests)
            stored = Window(self._writer, since, self._database.now())
        except DATABASE_ERRORS as error:
            self.heartbeat.count("refusals")
            self._report("storing", error)
            raise Unavailable("ClickHouse cannot store spans now; see the server's log") from error
        self._report("storing", None)
        self.heartbeat.count("dead_letters", len(refused))
        with self._changed:
            self._unanalysed = stored.join(self._unanalysed)
            self._unanalysed_bytes += sum(map(len, requests))
            self._waiting_since = self._waiting_since or time.monotonic()
            self._changed.notify_all()
        return refused

    def settle(self, silent_seconds: float = SILENT_SECONDS) -> None:
        """Returns once all that was stored shows in every view. Raises DATABASE_ERRORS."""
        with self._working:
            self._adopt(silent_seconds)
            self._analyse()
            self._settle()
            self._beat()

    @property
    def lag_seconds(self) -> float:
        since = self._waiting_since
        return self.heartbeat.upstream_lag + (time.monotonic() - since if since else 0)

    def health(self) -> dict[str, object]:
        return {
            "status": "failing" if self._problems else "ok",
            "failing": sorted(self._problems),
            "lag_seconds": round(self.lag_seconds, 3),
            "backlog": self.heartbeat.backlog,
            **self.heartbeat.totals,
        }

    def _run(self) -> None:
        while not self._stopping:
            try:
                with self._working:
                    self._step()
                self._report("analysing", None)
            except Exception as error:
                self._report("analysing", error)
            with self._changed:
                rest = self._problems.get("analysing")
                self._changed.wait_for(
                    lambda: self._stopping or (self._unanalysed and not rest),  # noqa: B023
                    SETTLE_SECONDS / 2,
                )

    def _step(self) -> None:
        self._analyse()
        if time.monotonic() >= self._settle_at:
            self._settle()
        if time.monotonic() >= self._adopt_at:
            self._adopt(SILENT_SECONDS)
        if self.heartbeat.due:
            self._beat()
            self._report("storing", None)

    def _analyse(self) -> None:
        with self._changed:
            window, size, began = self._unanalysed, self._unanalysed_bytes, time.monotonic()
        if not window:
            return
        spans, suspects, orphans = triage(self._database, window)
        self._analyst.analyse(suspects)
        self.heartbeat.count("spans", spans)
        self._orphans |= orphans
        self._unsettled = window.join(self._unsettled)
        with self._changed:
            self._unanalysed_bytes -= size
            if self._unanalysed is window:
                self._unanalysed = self._waiting_since = None
            elif self._unanalysed:
                self._unanalysed = self._unanalysed.after(window)
                self._waiting_since = began
            self._changed.notify_all()

    def _settle(self) -> None:
        if not (window := self._unsettled):
            return
        self._analyst.analyse(suspect_orphans(self._database, window, self._orphans))
        self._orphans = set()
        began = time.monotonic()
        roll_up(self._database, window)
        self._unsettled, self._settled_until = None, window.until
        ended = time.monotonic()
        self._settle_at = ended + max(SETTLE_SECONDS, (ended - began) / SETTLE_SHARE)

    def _adopt(self, silent_seconds: float) -> None:
        embedded = self._database.embedded
        for window in abandoned(self._database, self._writer, 0 if embedded else silent_seconds):
            spans, suspects, orphans = triage(self._database, window)
            self._analyst.analyse(suspects | suspect_orphans(self._database, window, orphans))
            roll_up(self._database, window)
            mark_adopted(self._database, window)
            log.info("Finished the last %d spans of a processor that had stopped", spans)
        self._adopt_at = float("inf") if embedded else time.monotonic() + HEARTBEAT_SECONDS

    def _beat(self, closed: bool = False) -> None:
        self.heartbeat.write(self._settled_until, self.lag_seconds, closed)

    def _report(self, task: str, error: Exception | None) -> None:
        """Logs when a task starts to fail and when it recovers, not each attempt between."""
        if error is None:
            if self._problems.pop(task, None):
                log.info("%s works again", task.capitalize())
        elif task not in self._problems:
            self._problems[task] = type(error).__name__
            unexpected = not isinstance(error, DATABASE_ERRORS)
            log.error("%s fails: %s", task.capitalize(), error, exc_info=unexpected)
