"""Sends spans over OTLP/HTTP in batches, and holds on to them while the collector is away."""

import threading
import time
from collections import defaultdict
from contextlib import suppress

from google.protobuf.message import DecodeError
from opentelemetry import context
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from prefixwatch.collector.call import Call
from prefixwatch.collector.export.destination import Destination, ExportError
from prefixwatch.collector.export.outbox import Letter, Outbox
from prefixwatch.collector.export.resource import Resource
from prefixwatch.collector.export.spans import encode_request, encode_span
from prefixwatch.collector.log import contained, log
from prefixwatch.core.exchange import Exchange

OUTBOX_BYTES = 32_000_000
BATCH_BYTES = 2_000_000
LINGER_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 2.0
DROP_WARNING_SECONDS = 60.0


class Sender:
    def __init__(self) -> None:
        self._destination = Destination()
        self._resource = Resource()
        self._reset()
        log.info("prefixwatch sends spans to %s", self._destination.name)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._outbox = Outbox(OUTBOX_BYTES)
        self._added = self._settled = self._dropped = self._overdue = 0
        self._begun = self._last_failure = 0  # attempts, by number
        self._hurry = self._closed = self._warned = False
        self._next_drop_warning = 0.0
        self.reachable = False

    @property
    def worth_waiting_for(self) -> bool:
        """Unless the last attempt failed, or spans that were waited for are still not taken."""
        return not self._warned and self._settled >= self._overdue

    def forked(self) -> None:
        """What is queued is the parent's to send."""
        self._reset()
        self._destination.forget_connections()
        self._resource.forked()

    def start(self) -> None:
        threading.Thread(target=self._run, name="prefixwatch-send", daemon=True).start()

    def add(self, call: Call, exchange: Exchange) -> None:
        mismatch = exchange.transformations > 0 or exchange.error_kind not in ("", "other")
        letter = Letter(encode_span(call, exchange), exchange.service, exchange.version, mismatch)
        with self._changed:
            self._added += 1
            self._drop(self._outbox.add(letter))
            if len(self._outbox) == 1 or self._is_full():
                self._changed.notify_all()

    def flush(self, timeout: float) -> bool:
        """Waits until what was added is delivered, or a fresh attempt at that has failed."""
        with self._changed:
            goal, begun, dropped = self._added, self._begun, self._dropped
            self._hurry = bool(self._outbox)
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._settled >= goal or self._last_failure > begun, timeout
            )
            self._overdue = max(self._overdue, goal)
            return self._settled >= goal and self._dropped == dropped

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            if unsent := self._added - self._settled:
                report = log.info if self._warned else log.warning
                report(
                    "prefixwatch stopped before %s took every span: %d lost",
                    self._destination.name,
                    unsent,
                )

    def _is_full(self) -> bool:
        return self._outbox.bytes >= BATCH_BYTES and not self._warned

    def _run(self) -> None:
        # Or an instrumented urllib3 would trace each export.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        delay = LINGER_SECONDS
        while not self._closed:
            if not (batch := self._next_batch(delay)):
                continue
            failure: ExportError | None = ExportError("its spans cannot be encoded", retry=False)
            rejected = 0
            with contained:
                try:
                    rejected, failure = self._post(batch), None
                except ExportError as error:
                    failure = error
            with self._changed:
                self._settle(batch, failure, rejected)
                self._changed.notify_all()
            delay = min(delay * 2, MAX_BACKOFF_SECONDS) if failure else LINGER_SECONDS

    def _next_batch(self, delay: float) -> list[Letter]:
        with self._changed:
            self._changed.wait_for(lambda: self._outbox or self._closed)
            self._changed.wait_for(lambda: self._hurry or self._closed or self._is_full(), delay)
            self._begun += 1
            batch = [] if self._closed else self._outbox.take(BATCH_BYTES)
            self._hurry = self._hurry and bool(self._outbox) and not self._warned
            return batch

    def _post(self, batch: list[Letter]) -> int:
        """Returns how many spans the collector refused."""
        spans = defaultdict(list)
        for letter in batch:
            spans[letter.service, letter.version].append(letter.span)
        groups = [(self._resource.attributes(*key, self._dropped), spans[key]) for key in spans]
        answer = self._destination.post(encode_request(groups))
        with suppress(DecodeError):
            refused = ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans
            return max(0, min(refused, len(batch)))
        return 0

    def _settle(self, batch: list[Letter], failure: ExportError | None, rejected: int) -> None:
        self.reachable = failure is None
        if failure is None:
            if self._warned:
                log.info("prefixwatch is sending spans to %s again", self._destination.name)
            self._warned = False
            self._settled += len(batch) - rejected
            self._drop(rejected)
            return
        self._last_failure = self._begun
        if not self._warned:
            self._warned = True
            log.warning(
                "prefixwatch cannot send spans to %s: %s. Calls to Claude are not affected. "
                "Run `prefixwatch serve`, or set PREFIXWATCH_ENDPOINT to where it runs.",
                self._destination.name,
                failure,
            )
        if failure.retry:
            self._drop(self._outbox.put_back(batch))
        else:
            self._drop(len(batch), explained=True)

    def _drop(self, count: int, *, explained: bool = False) -> None:
        self._settled += count
        self._dropped += count
        if count and not explained and time.monotonic() >= self._next_drop_warning:
            self._next_drop_warning = time.monotonic() + DROP_WARNING_SECONDS
            log.warning(
                "prefixwatch has dropped %d spans so far that %s did not take",
                self._dropped,
                self._destination.name,
            )
