"""A step of the pipeline: a thread that works through the windows it is given."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prefixwatch.processors.store.database import DATABASE_ERRORS, describe
from prefixwatch.processors.store.window import Window

RETRY_SECONDS = 0.5
ENOUGH_BYTES = 128 * 2**20
"""With this much waiting, a longer rest would only hold senders up."""

log = logging.getLogger(__name__)


class Failures:
    """Logs when a task starts to fail and when it recovers, not each attempt between."""

    def __init__(self) -> None:
        self.errors: dict[str, str] = {}
        """The latest error of each task that is failing."""

    def report(self, task: str, error: Exception | None) -> None:
        if error is None:
            if self.errors.pop(task, None) is not None:
                log.info("%s works again", task.capitalize())
            return
        if task not in self.errors:
            unexpected = not isinstance(error, DATABASE_ERRORS)
            log.error("%s fails: %s", task.capitalize(), error, exc_info=unexpected)
        self.errors[task] = describe(error)

    @contextmanager
    def reporting(self, task: str) -> Iterator[None]:
        """Reports how the block ends, and lets no error out."""
        try:
            yield
        except Exception as error:
            self.report(task, error)
        else:
            self.report(task, None)


class Stage:
    """Windows that come while it works or rests are joined, so under load it does more at a time.

    `rest` is given the seconds that the work took, and says how many to leave before the next.
    """

    def __init__(
        self, task: str, work: Callable[[Window], None], rest: Callable[[float], float]
    ) -> None:
        self.task, self._work, self._rest = task, work, rest
        self._changed, self._working = threading.Condition(), threading.Lock()
        self._window: Window | None = None
        self._bytes = 0
        self._waiting_since: float | None = None
        self._stopping = False

    def add(self, window: Window, size: int = 0) -> None:
        with self._changed:
            self._window = window.join(self._window)
            self._bytes += size
            self._waiting_since = self._waiting_since or time.monotonic()
            self._changed.notify_all()

    def has_room(self, most_bytes: int, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._bytes < most_bytes, timeout)

    @property
    def lag_seconds(self) -> float:
        since = self._waiting_since
        return time.monotonic() - since if since else 0

    def drain(self) -> None:
        """Works on all that was added so far. If that raises, it is all kept for the next try."""
        with self._working:
            with self._changed:
                window, size, began = self._window, self._bytes, time.monotonic()
            if not window:
                return
            self._work(window)
            with self._changed:
                self._bytes -= size
                if self._window is window:
                    self._window = self._waiting_since = None
                elif self._window:
                    self._window, self._waiting_since = self._window.after(window), began
                self._changed.notify_all()

    def run(self, failures: Failures) -> None:
        """Works until `stop` is called."""
        rest = 0.0
        while self._wait(rest):
            began = time.monotonic()
            try:
                self.drain()
                failures.report(self.task, None)
                rest = self._rest(time.monotonic() - began)
            except Exception as error:
                failures.report(self.task, error)
                time.sleep(RETRY_SECONDS)
                rest = 0

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()

    def _wait(self, rest: float) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._bytes >= ENOUGH_BYTES, rest)
            self._changed.wait_for(lambda: self._stopping or self._window)
            return not self._stopping
