"""Takes finished calls from any thread, and turns them into exported spans in the background."""

import os
import sys
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING
from weakref import WeakSet

from opentelemetry.trace import TracerProvider

from prefixwatch.collector.call import Call
from prefixwatch.collector.export import forks, threads
from prefixwatch.collector.export.backlog import Backlog
from prefixwatch.collector.export.destination import Destination
from prefixwatch.collector.export.hosts import ends_without_warning, forks_unannounced
from prefixwatch.collector.export.keys import Keys
from prefixwatch.collector.export.resource import ProcessResource
from prefixwatch.collector.log import contained, log
from prefixwatch.core.exchange import SCOPE, Exchange

if TYPE_CHECKING:
    from prefixwatch.collector.export.processor import Processor

BUILD_SECONDS = 10.0
"""The longest wait for calls to be built, which takes only CPU, whatever the collector does."""
PROVIDER_SECONDS = 5.0
IMPORT_SECONDS = 10.0
"""A fork waits this long, because a module that is half imported stays locked in the child."""
LONGEST_FLUSH_SECONDS = 86_400
"""A lock cannot be asked to wait for ever."""

_OPEN: WeakSet["Exporter"] = WeakSet()


class Exporter:
    """Configured from the environment. It survives a fork.

    Its threads, and all that they wait on, are made at each process's first call. So a server that
    forks its workers has none, and gevent may patch the process after `instrument`.
    """

    def __init__(self, tracer_provider: TracerProvider | None = None) -> None:
        self.exiting = False
        """Once set, every call waits for its span, since no exit handler of ours will run again."""
        self._provider, self._prepared = tracer_provider, False
        self._destination = destination = Destination()
        self._keys = Keys(destination if tracer_provider is None else None)
        self._resource = ProcessResource()
        self._is_off = tracer_provider is None and bool(destination.turned_off_by)
        if self._is_off:
            log.warning(
                "prefixwatch sends no spans, because of %s. Set PREFIXWATCH_ENDPOINT to send them.",
                destination.turned_off_by,
            )
        elif tracer_provider is None:
            log.info("prefixwatch sends spans to %s", destination.name)
        self._reset()
        _OPEN.add(self)

    def _reset(self) -> None:
        self._process = os.getpid()
        self._backlogs: dict[None, Backlog] = {}  # `setdefault` picks one without a lock
        self._processor: Processor | None = None
        self._put_off: dict[str, Backlog | Processor] = {}
        """What has no thread until the host has done forking, by the thread's name."""
        self._record: Callable[[Call, Exchange], None] | None = None
        self._submitted = self._waited_for = self._unbuilt = self._lost_at_flush = 0

    def prepare(self) -> None:
        """Imports now what the first call would, when other threads or a signal could interfere.

        It leaves that to the first call if gevent or eventlet may yet patch `ssl`.
        """
        done, self._prepared = self._prepared, True
        with contained:
            if not (done or self._is_off or find_spec("gevent") or find_spec("eventlet")):
                self._import()

    def submit(self, call: Call) -> None:
        """It never raises, and never waits for the network."""
        if self._is_off:
            return
        with contained:
            self._notice_fork()
            fresh = None if self._backlogs else Backlog(self._build_groups)
            backlog = self._backlogs.setdefault(None, fresh) if fresh else self._backlogs[None]
            if backlog.is_full and self._record:
                # Until it is built, nobody knows whether this is a call that must not be dropped.
                self._build([call])
            else:
                backlog.add(call)
            self._submitted += 1
            if backlog is fresh:
                self._start(backlog)
            elif self._put_off:
                put_off, self._put_off = self._put_off, {}
                for name, work in put_off.items():
                    self._give_thread(work, name)

    def flush(self, timeout: float) -> bool:
        """Whether no span is left to send, and none has been lost since the last flush."""
        timeout = min(max(timeout, 0), LONGEST_FLUSH_SECONDS)
        deadline = time.monotonic() + timeout
        sent = self._built(timeout) and self._sent(max(deadline - time.monotonic(), 0))
        lost_before = self._lost_at_flush
        self._lost_at_flush = self._unbuilt + (self._processor.dropped if self._processor else 0)
        return sent and self._lost_at_flush == lost_before

    def call_must_wait(self) -> bool:
        return (
            self._waited_for < self._submitted
            and (self.exiting or bool(self._put_off) or ends_without_warning())
            # The garbage collector may end a stream on one of our threads.
            and not threading.current_thread().name.startswith(threads.PREFIX)
        )

    def wait_briefly(self) -> None:
        """Until the spans are sent, unless the collector has been found to be down or hung."""
        submitted = self._submitted
        if self._built(BUILD_SECONDS) and self._processor:
            sent = self._processor.wait_briefly()
            if not sent and self._put_off and (unsent := self._processor.waiting):
                # The master runs no exit handler, so this is the last chance to say so.
                log.warning("prefixwatch may lose %d unsent spans in uWSGI's master", unsent)
        self._waited_for = max(self._waited_for, submitted)

    def finish(self) -> None:
        """For when the process is about to end. It never raises, and may be called again."""
        with contained:
            if not self._built(BUILD_SECONDS):
                log.warning("prefixwatch stopped before it had built every span")
            if self._processor:
                self._processor.finish()
            elif self._backlogs:
                self._sent(PROVIDER_SECONDS)

    def close(self) -> None:
        if self in _OPEN:
            _OPEN.discard(self)
            self.finish()
            for backlog in self._backlogs.values():
                backlog.close()
            if self._processor:
                self._processor.shutdown()

    def _start(self, backlog: Backlog) -> None:
        try:
            self._load()
        finally:
            self._give_thread(backlog, "build")

    def _give_thread(self, work: "Backlog | Processor", name: str) -> None:
        if forks_unannounced():
            work.has_thread, self._put_off[name] = False, work
        else:
            work.has_thread = threads.in_background(work.run, name)

    def _import(self) -> None:
        """After this, neither of our threads imports anything."""
        with forks.held_back(IMPORT_SECONDS):
            for name in ("builder", "export.processor"):
                import_module(f"prefixwatch.collector.{name}")
            # Reading them imports a parser and a codec.
            import_module("prefixwatch.core.models").bundled_rules()
            if self._provider is None:
                self._destination.connector()

    def _load(self) -> None:
        self._import()
        from prefixwatch.collector.builder import Builder
        from prefixwatch.collector.export import processor, spans

        self._builder = lru_cache(maxsize=256)(Builder)
        if self._provider is None:
            self._processor = processor.Processor(self._destination)
            self._give_thread(self._processor, "send")
            self._record = spans.PrivateTracers(self._processor, self._resource.attributes).record
        else:
            self._record = partial(spans.record, self._provider.get_tracer(SCOPE))

    def _built(self, seconds: float) -> bool:
        self._notice_fork()
        return all(backlog.wait_until_built(seconds) for backlog in self._backlogs.values())

    def _sent(self, seconds: float) -> bool:
        force_flush = getattr(self._processor or self._provider, "force_flush", None)
        return force_flush is None or bool(force_flush(int(seconds * 1000)))

    def _build_groups(self, calls: list[Call]) -> None:
        for _, group in groupby(calls, attrgetter("client_key")):
            self._build(list(group))

    def _build(self, calls: list[Call]) -> None:
        """Of calls with one API key. A fault in one call costs only its own span."""
        built = None
        with contained:
            if not self._record:
                self._load()  # the first try was interrupted
            built = self._builder(self._keys.choose(calls[0].client_key)).build_each(calls)
        if built is not None:
            for call, exchanges in zip(calls, built, strict=True):
                self._record_each(call, exchanges)
        elif len(calls) > 1:
            for call in calls:
                self._build([call])
        else:
            self._count_unbuilt()

    def _record_each(self, call: Call, exchanges: list[Exchange]) -> None:
        for exchange in exchanges[1:]:
            exchange.span_id = os.urandom(8).hex()  # a batch's results came in one call
        for exchange in exchanges:
            with contained:
                assert self._record
                self._record(call, exchange)
                continue
            self._count_unbuilt()

    def _count_unbuilt(self) -> None:
        if self._processor:
            self._processor.count_lost(1, "a call could not be built into a span")
        else:
            self._unbuilt += 1

    def _notice_fork(self) -> None:
        """What is queued is the parent's. A server in C, such as uWSGI, may fork unannounced."""
        if self._process == os.getpid():
            return
        for backlog in self._backlogs.values():
            backlog.abandon()
        if self._processor:
            self._processor.abandon()
        self._resource.forked()
        self._reset()


def _after_fork() -> None:
    threads.stop_inherited()
    for exporter in _OPEN:
        exporter._notice_fork()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
