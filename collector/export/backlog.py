"""The calls that wait to be built, and the loop that takes them in groups."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from prefixwatch.collector.call import Call

BACKLOG_BYTES = 32_000_000
GATHER_SECONDS = 0.2
GATHER_BYTES = BACKLOG_BYTES // 8
"""Large calls are built sooner, so that waiting for more never fills the backlog."""
GROUP_CALLS = 16


class Backlog:
    """Belongs to one process. Unless a thread is in `run`, whoever waits does the work.

    Adding to it takes no lock, because abandoned streams end in `__del__`, which may run anywhere.
    """

    def __init__(self, build: Callable[[list[Call]], None]) -> None:
        self.has_thread = True
        self._build = build
        self._items: deque[Call | _Bell] = deque()
        self._bytes = 0
        self._work, self._hurry = _Bell(), _Bell()
        self._closed = False
        # Otherwise one thread could tell another that a call is built while a third still has it.
        self._turn = threading.RLock()

    @property
    def is_full(self) -> bool:
        return self._bytes > BACKLOG_BYTES

    def add(self, call: Call) -> None:
        self._bytes += _size(call)
        self._items.append(call)
        self._work.ring()
        if self._bytes > GATHER_BYTES:
            self._hurry.ring()

    def wait_until_built(self, seconds: float) -> bool:
        if self._closed:
            return True
        self._items.append(built := _Bell())
        self._work.ring()
        self._hurry.ring()
        if not self.has_thread:
            with self._turn:
                self._build_all()
        return built.wait(seconds)

    def close(self) -> None:
        waiting = self._items.copy()
        self.abandon()
        for item in waiting:
            if isinstance(item, _Bell):
                item.ring()
        self._work.ring()

    def abandon(self) -> None:
        """After a fork its calls are the parent's. Under gevent, the child has its thread too."""
        self._closed = True
        self._items.clear()

    def run(self) -> None:
        while not self._closed:
            self._work.wait()
            with self._turn:
                found = self._build_all()
            if found:
                # Under load, waking once for many calls costs less than once for each.
                self._hurry.wait(GATHER_SECONDS)

    def _build_all(self) -> bool:
        """Returns whether there were any."""
        found = bool(self._items)
        while self._items:
            items = [self._items.popleft() for _ in range(min(len(self._items), GROUP_CALLS))]
            calls = [item for item in items if isinstance(item, Call)]
            self._build(calls)
            self._bytes -= sum(map(_size, calls))
            for item in items:
                if isinstance(item, _Bell):
                    item.ring()
        self._bytes = 0  # corrects for updates that were lost between threads
        return found


class _Bell:
    """Wakes one thread. Ringing it never blocks, unlike setting an `Event`."""

    def __init__(self) -> None:
        self._silent = threading.Lock()
        self._silent.acquire()

    def ring(self) -> None:
        if self._silent.locked():
            with suppress(RuntimeError):  # Another thread rang first.
                self._silent.release()

    def wait(self, seconds: float = -1) -> bool:
        return self._silent.acquire(timeout=seconds)


def _size(call: Call) -> int:
    return 2000 + len(call.request_body) + len(call.response_body)
