"""The span processor: it sends spans in batches, and keeps them while the collector is away.

The SDK's own batch processor would drop a batch that fails, counts spans rather than bytes, and
cannot tell a mismatch from a healthy span.

An export that fails is halved. That finds a size that fits, makes the attempts during an outage
cheap, and leaves a span that is at fault alone. A stock Collector answers such a span with the same
503 as it gives in an outage, so only its taking other spans shows which of the two it is.
"""

import threading
import time
from contextlib import suppress

from opentelemetry import context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from prefixwatch.collector.export import forks
from prefixwatch.collector.export.destination import Connection, Destination, Failure
from prefixwatch.collector.export.outbox import Letter, Outbox
from prefixwatch.collector.export.patience import Patience
from prefixwatch.collector.export.resource import DROPPED
from prefixwatch.collector.export.spans import BATCH_BYTES, span_bytes
from prefixwatch.collector.log import contained, log

OUTBOX_BYTES = 32_000_000
BATCH_SPANS = 1024
LINGER_SECONDS = 0.15
"""Between exports. The backlog gathers calls for longer, so the two waits do not add up."""
BURST_SECONDS = 0.02
"""Spans are built in bursts, so the first waits this long for the rest."""
RETRY_SECONDS = 0.05
MAX_BACKOFF_SECONDS = 2.0
MAX_RETRY_AFTER_SECONDS = 300.0
MAX_END_SECONDS = 20.0
DROP_WARNING_SECONDS = 60.0
FORK_WAIT_SECONDS = 1.0
"""A child that is forked while an export is in OpenSSL can hang at its own first use of TLS.

An older export is almost always waiting for the network, and a fork must not wait out an outage.
"""
STRIKES = 10
"""A collector that fails half of its exports at random gives a span this many once in 1,000."""

_START_IT = " Run `prefixwatch serve`, or set PREFIXWATCH_ENDPOINT to where it runs."
_DOWN = 2
"""Misses in a row. One may be a stale connection, or the fault of one span."""


class Processor(SpanProcessor):
    """Belongs to one process. Unless a thread is in `run`, whoever flushes does the work."""

    def __init__(self, destination: Destination) -> None:
        self.dropped = 0
        self.patience = Patience(destination.name)
        self.has_thread = True
        self._name = destination.name
        self._connect = destination.connector()
        self._connection: Connection | None = None
        self._changed = threading.Condition()
        self._turn = threading.Lock()  # Two senders would take the same spans.
        self._outbox = Outbox(OUTBOX_BYTES)
        self._batch_spans = BATCH_SPANS
        self._taken = self._misses = self._hurry_up_to = 0
        self._attempts = self._last_miss = 0
        self._not_before = self._due = 0.0
        self._answered = self._warned = self._closed = False
        self._next_drop_warning = 0.0
        self._drops_logged = self._end_logged_at = 0

    @property
    def waiting(self) -> int:
        return len(self._outbox)

    def on_end(self, span: ReadableSpan) -> None:
        letter = Letter(span, span_bytes(span), _is_mismatch(span))
        with self._changed:
            dropped = self._outbox.add(letter)
            if len(self._outbox) == 1:
                self._due = max(self._due, time.monotonic() + BURST_SECONDS)
            if len(self._outbox) == 1 or self._outbox.bytes >= BATCH_BYTES:
                self._changed.notify_all()
        if dropped:
            self.count_lost(dropped, "too many were waiting")

    def count_lost(self, count: int, reason: str) -> None:
        with self._changed:
            self.dropped += count
        if time.monotonic() >= self._next_drop_warning:
            self._next_drop_warning = time.monotonic() + DROP_WARNING_SECONDS
            self._drops_logged = self.dropped
            log.warning(
                "prefixwatch has dropped spans that were meant for %s (%d so far): %s",
                self._name,
                self.dropped,
                reason,
            )

    def force_flush(self, timeout_millis: float = 30_000, *, persist: bool = False) -> bool:
        """Whether no span that has ended is still waiting. Some may have been dropped.

        Unless it is to `persist`, it gives up once a fresh attempt has found the collector down.
        """
        deadline = time.monotonic() + timeout_millis / 1000
        with self._changed:
            goal, attempts = self._outbox.added, self._attempts
            self._hurry_up_to = goal
            if self._misses >= _DOWN:
                self._due = 0
            self._changed.notify_all()

        def over() -> bool:
            hopeless = self._last_miss > attempts and self._misses >= _DOWN and not persist
            too_late = self._not_before > deadline or self._closed
            return hopeless or too_late or not self._outbox.holds_any_up_to(goal)

        if not self.has_thread and self._turn.acquire(timeout=timeout_millis / 1000):
            try:
                while not over() and time.monotonic() < deadline:
                    with contained:
                        self._attempt()
            finally:
                self._turn.release()
        with self._changed:
            self._changed.wait_for(over, deadline - time.monotonic())
            return not self._outbox.holds_any_up_to(goal)

    def wait_briefly(self) -> bool:
        """Whether the spans that had ended were sent meanwhile."""
        began = time.monotonic()
        if not (seconds := self.patience.for_a_call()):
            return False
        if not (sent := self.force_flush(seconds * 1000)):
            self.patience.waited_in_vain(time.monotonic() - began)
        return sent

    def finish(self) -> None:
        """Waits for as long as the collector makes progress, and logs whatever is lost."""
        deadline = time.monotonic() + MAX_END_SECONDS
        while self.waiting and (began := time.monotonic()) < deadline:
            taken = self._taken
            if self.force_flush(self.patience.for_the_end() * 1000, persist=self._answered):
                break
            if self._taken == taken:
                self.patience.waited_in_vain(time.monotonic() - began)
                break
        unlogged = self.dropped > self._drops_logged
        if unlogged or (self.waiting and self._outbox.added > self._end_logged_at):
            self._drops_logged, self._end_logged_at = self.dropped, self._outbox.added
            log.warning(
                "prefixwatch stopped before %s took every span: %d lost in all",
                self._name,
                self.dropped + self.waiting,
            )

    def shutdown(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def abandon(self) -> None:
        """After a fork, when its lock may be held. Under gevent, the child has its thread too."""
        self._closed = True

    def run(self) -> None:
        # Otherwise an instrumented `requests` would trace each export.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        with self._turn:
            while not self._closed:
                with contained:
                    self._attempt()
        self._disconnect()

    def _attempt(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._outbox or self._closed)
            while (seconds := self._time_to_wait()) > 0 and not self._closed:
                self._changed.wait(seconds)
            if self._closed or not self._outbox:
                return
            self._attempts += 1
            if self._misses:
                batch = self._outbox.least_tried()  # in case the fault was in the last one
            else:
                batch = self._outbox.next_batch(BATCH_BYTES, self._batch_spans)
        began = time.monotonic()
        failure: Failure | None = Failure("its settings cannot be used", "refused")
        with contained, forks.held_back(FORK_WAIT_SECONDS):
            failure = self._send(batch)
        if self._closed:
            return
        if failure is None or failure.rejected:
            self.patience.export_taken(time.monotonic() - began)
        self._settle(batch, failure)

    def _time_to_wait(self) -> float:
        hurry = self._outbox.holds_any_up_to(self._hurry_up_to) or self._outbox.bytes >= BATCH_BYTES
        due = 0 if hurry and not self._misses else self._due
        return max(due, self._not_before) - time.monotonic()

    def _send(self, batch: list[Letter]) -> Failure | None:
        spans = [letter.span for letter in batch]
        if self.dropped:
            spans[-1] = _reporting_drops(spans[-1], self.dropped)
        connection = self._connection = self._connection or self._connect()
        failure = connection.send(spans)
        if failure and failure.kind == "away":
            # A gRPC channel would wait for up to two minutes before it connects again.
            self._disconnect()
        return failure

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Exception):
                connection.close()

    def _settle(self, batch: list[Letter], failure: Failure | None) -> None:
        """Counts a loss before its span leaves the outbox, so that no flush can miss it."""
        self._answered = self._answered or not failure or failure.kind != "away"
        pause, done = LINGER_SECONDS, batch
        if failure is None or failure.rejected:
            self._took(len(batch), failure)
        elif failure.kind == "refused":
            self._warn(failure)
            self.count_lost(len(batch), failure.problem)
        elif len(batch) > 1:
            self._batch_spans = len(batch) // 2
            pause, done = RETRY_SECONDS, []
        elif self._is_at_fault(batch[0], failure):
            self.count_lost(1, f"{failure.problem} to one span of {batch[0].size:,} bytes")
        else:
            self._batch_spans = 1
            self._misses += 1
            if self._misses >= _DOWN:
                self._warn(failure)
            pause, done = min(RETRY_SECONDS * 2 ** min(self._misses, 10), MAX_BACKOFF_SECONDS), []
        with self._changed:
            self._outbox.remove(done)
            self._last_miss = self._last_miss if done or len(batch) > 1 else self._attempts
            self._due = time.monotonic() + pause
            if failure and failure.retry_after:
                seconds = min(failure.retry_after, MAX_RETRY_AFTER_SECONDS)
                self._not_before = time.monotonic() + seconds
            self._changed.notify_all()

    def _took(self, count: int, failure: Failure | None) -> None:
        if self._warned:
            log.info("prefixwatch is sending spans to %s again", self._name)
        self._taken += 1
        self._misses, self._warned = 0, False
        self._batch_spans = min(self._batch_spans * 2, BATCH_SPANS)
        if failure:
            self.count_lost(min(failure.rejected or 0, count), failure.problem)

    def _is_at_fault(self, letter: Letter, failure: Failure) -> bool:
        if failure.kind == "bad_spans":
            return True
        if letter.failed_at is not None and letter.failed_at < self._taken:
            letter.strikes += 1
        letter.failed_at = self._taken
        letter.misses += 1
        # A span that is larger than any batch needs less evidence against it.
        return letter.strikes >= (1 if letter.size > BATCH_BYTES else STRIKES)

    def _warn(self, failure: Failure) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "prefixwatch cannot send spans to %s: %s. Calls to Claude are not affected.%s",
                self._name,
                failure.problem,
                _START_IT if failure.kind == "away" else "",
            )


def _is_mismatch(span: ReadableSpan) -> bool:
    attributes = span.attributes or {}
    return bool(attributes.get("anthropic.input_transformations.count")) or (
        attributes.get("prefixwatch.error.kind", "other") != "other"
    )


def _reporting_drops(span: ReadableSpan, dropped: int) -> ReadableSpan:
    """The total is in the resource, which a span gets as it starts, so this is a copy."""
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource.merge(Resource({DROPPED: dropped})),
        span.attributes,
        kind=span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
