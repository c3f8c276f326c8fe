"""Takes finished calls from any thread, and turns them into exported spans in the background."""

import atexit
import os
import sys
import threading
import time
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from queue import SimpleQueue
from weakref import WeakSet

from opentelemetry.trace import TracerProvider

from prefixwatch.collector.builder import Builder
from prefixwatch.collector.call import Call
from prefixwatch.collector.export.provider import ProviderSender
from prefixwatch.collector.export.sender import Sender
from prefixwatch.collector.keys import machine_key
from prefixwatch.collector.log import contained

BACKLOG_BYTES = 32_000_000
GATHER_SECONDS = 0.05
GROUP_CALLS = 16
CLOSE_SECONDS = 0.8
PATIENT_CLOSE_SECONDS = 5.0

_OPEN: WeakSet["Exporter"] = WeakSet()


class Exporter:
    """Configured from the environment. It survives a fork, and closes itself at exit."""

    def __init__(self, tracer_provider: TracerProvider | None = None) -> None:
        self._sender = Sender() if tracer_provider is None else ProviderSender(tracer_provider)
        self._key = os.environ.get("PREFIXWATCH_KEY", "").strip()
        self._builder = lru_cache(maxsize=256)(Builder)
        self._reset()
        _OPEN.add(self)
        # Handlers run last in, first out, so this precedes a given provider's shutdown.
        atexit.register(self.close)

    def _reset(self) -> None:
        # A SimpleQueue may be used from `__del__`, which is where abandoned streams end.
        self._backlog: SimpleQueue[Call | threading.Event | None] = SimpleQueue()
        self._backlog_bytes = 0
        self._hurry = threading.Event()
        self._started = threading.Lock()

    def submit(self, call: Call) -> None:
        """Never raises, and waits for the network only in a worker of `multiprocessing.Pool`."""
        with contained:
            self.start()
            if _in_pool_worker() and self._sender.worth_waiting_for:
                # `with Pool()` kills its workers as soon as their tasks have returned.
                self._build([call])
                self._sender.flush(CLOSE_SECONDS)
            elif self._backlog_bytes > BACKLOG_BYTES:
                # Until it is built, nobody knows whether this is a call that must not be dropped.
                self._build([call])
            else:
                self._backlog_bytes += _size(call)
                self._backlog.put(call)

    def start(self) -> None:
        """Threads start with the first call, so a server that forks its workers has none."""
        if not self._started.acquire(blocking=False):
            return
        threading.Thread(target=self._run, name="prefixwatch-build", daemon=True).start()
        self._sender.start()
        multiprocessing = sys.modules.get("multiprocessing.util")
        if multiprocessing and multiprocessing.process.parent_process():
            # Its children end without running `atexit`.
            multiprocessing.Finalize(None, self.close, exitpriority=0)

    def flush(self, timeout: float) -> bool:
        """Whether all that was submitted has been delivered. It gives up on a failed attempt."""
        deadline = time.monotonic() + timeout
        return self._built(timeout) and self._sender.flush(max(deadline - time.monotonic(), 0))

    def close(self) -> None:
        """Waits long only for a collector that is known to work."""
        if self not in _OPEN:
            return
        _OPEN.discard(self)
        atexit.unregister(self.close)
        with contained:
            # On a busy machine, building must not use up the time allowed for sending.
            self._built(PATIENT_CLOSE_SECONDS)
            if not self.flush(CLOSE_SECONDS) and self._sender.reachable:
                self.flush(PATIENT_CLOSE_SECONDS)
        self._backlog.put(None)
        self._sender.close()

    def _built(self, timeout: float) -> bool:
        if not self._started.locked():
            return True
        built = threading.Event()
        self._backlog.put(built)
        self._hurry.set()
        return built.wait(timeout)

    def _run(self) -> None:
        while True:
            count = min(self._backlog.qsize(), GROUP_CALLS) or 1
            items = [self._backlog.get() for _ in range(count)]
            calls = [item for item in items if isinstance(item, Call)]
            for _, group in groupby(calls, attrgetter("client_key")):
                self._build(list(group))
            self._backlog_bytes -= sum(map(_size, calls))
            for item in items:
                if item is None:
                    return
                if isinstance(item, threading.Event):
                    item.set()
            if isinstance(items[-1], Call) and self._backlog.empty():
                self._backlog_bytes = 0  # corrects for updates lost between threads
                # Under load, waking once for many calls costs less than once for each.
                self._hurry.wait(GATHER_SECONDS)
                self._hurry.clear()

    def _build(self, calls: list[Call]) -> None:
        """Of calls with one key. A fault in one call costs only its own span."""
        built = None
        with contained:
            key = self._key or calls[0].client_key or machine_key()
            built = self._builder(key).build_each(calls)
        if built is None and len(calls) > 1:
            for call in calls:
                self._build([call])
        for call, exchanges in zip(calls, built or (), strict=False):
            with contained:
                for exchange in exchanges[1:]:
                    exchange.span_id = os.urandom(8).hex()  # a batch's results came in one call
                for exchange in exchanges:
                    self._sender.add(call, exchange)


def _in_pool_worker() -> bool:
    """Celery's workers have the same name, but a class of their own and an orderly end."""
    if not (module := sys.modules.get("multiprocessing.process")):
        return False
    process = module.current_process()
    return "PoolWorker" in process.name and type(process).__module__.startswith("multiprocessing.")


def _size(call: Call) -> int:
    return 2000 + len(call.request_body) + len(call.response_body)


def _after_fork() -> None:
    for exporter in _OPEN:
        exporter._reset()
        exporter._sender.forked()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
