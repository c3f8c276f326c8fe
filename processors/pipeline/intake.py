"""Lets many small posts share one insert, by keeping them in the journal meanwhile.

An insert and its triage cost about as much for one span as for a thousand. So under steady traffic
the journal is inserted every ten seconds. It is inserted at once when a span reports a failure, and
after a quiet spell, so that neither an alert nor someone trying prefixwatch out has to wait.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from pathlib import Path

from msgspec.structs import fields
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.otlp import MAX_RESOURCE_BYTES, BadRequest, parse, span_groups
from prefixwatch.processors.pipeline.stage import RETRY_SECONDS
from prefixwatch.processors.store.disk import has_room
from prefixwatch.processors.store.journal import Journal, read_records

GATHER_SECONDS = 10
PROMPT_INSERTS = 10
"""How many inserts in a row need not wait. One is earned back every GATHER_SECONDS."""
AFTER_FAILURE_SECONDS = 2
"""The wait just after a failure, whose producer may still be on its way from another machine."""
ENOUGH_BYTES = 24 * 2**20
"""This much is worth an insert of its own."""
FULL_BYTES = 2 * ENOUGH_BYTES
"""With this much in the journal, senders wait, so that they go no faster than the inserts."""
MAX_POST_BYTES = 4 * 2**20
"""A post of this size cannot exceed an insert's limit on memory. An SDK's full batch is smaller."""

# A span has these attributes only if the API refused the request or changed its input.
_FAILURE_MARKS = [
    field.encode_name.encode()
    for field in fields(Exchange)
    if field.name in ("error_kind", "transformation_types")
]

log = logging.getLogger(__name__)


class Intake:
    def __init__(
        self,
        folder: Path,
        insert: Callable[[Sequence[bytes]], object],
        on_unreadable: Callable[[int], None],
    ) -> None:
        """Whatever an earlier process left in the journal is due at once."""
        self._folder, self._journal = folder, Journal(folder)
        self._insert, self._on_unreadable = insert, on_unreadable
        self._changed, self._flushing = threading.Condition(), threading.Lock()
        self._bytes, self._stopping = 0, False
        self._due = time.monotonic() if self._journal.seal() else inf
        self._failure_at = -inf
        # This is when the next prompt insert is earned. It lies in the past while some are left.
        self._earned_until = -inf

    def take(self, requests: Sequence[bytes], timeout: float = 0) -> bool:
        """True once they are durable. If False, the caller must insert them itself.

        `timeout` is how long to wait for room in a full journal.
        """
        size = sum(map(len, requests))
        if size >= ENOUGH_BYTES or not all(map(_is_small_and_sound, requests)):
            with self._changed:
                if self._bytes:  # Their producers may be in the journal.
                    self._bring_forward(time.monotonic())
            return False
        failure = any(mark in request for request in requests for mark in _FAILURE_MARKS)
        with self._changed:
            if not self._changed.wait_for(lambda: self._bytes < FULL_BYTES, timeout):
                return False
            try:
                if not has_room(self._folder.parent, size):
                    return False
                self._journal.append([request for request in requests if request])
            except OSError:
                return False
            self._bytes += size
            now = time.monotonic()
            if failure:
                self._failure_at = now
            self._bring_forward(self._due_for(now))
        return True

    @property
    def seconds_until_due(self) -> float:
        return self._due - time.monotonic()

    def flush(self) -> None:
        """Inserts all that was taken so far. If that raises, it is kept for the next try."""
        with self._flushing:
            with self._changed:
                files, size, self._due = self._journal.seal(), self._bytes, inf
                if files:
                    earliest = time.monotonic() - (PROMPT_INSERTS - 1) * GATHER_SECONDS
                    spent = max(self._earned_until, earliest) + GATHER_SECONDS
                    self._earned_until = min(spent, time.monotonic() + GATHER_SECONDS)
            try:
                for file in files:
                    self._insert_file(file)
            except BaseException:
                with self._changed:
                    self._bring_forward(time.monotonic())
                raise
            with self._changed:
                self._bytes -= size
                self._changed.notify_all()

    def run(self, report: Callable[[Exception], None]) -> None:
        """Inserts the journal whenever it is due, until `stop` is called."""
        while self._wait_until_due():
            began = time.monotonic()
            try:
                self.flush()
                failed, rest = False, min(2 * (time.monotonic() - began), 0.25)
            except Exception as error:
                report(error)
                failed, rest = True, RETRY_SECONDS
            with self._changed:
                self._changed.wait_for(partial(self._must_go_on, failed), rest)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()

    def _bring_forward(self, due: float) -> None:
        if due < self._due or self._bytes >= ENOUGH_BYTES:
            self._due = min(due, self._due)
            self._changed.notify_all()

    def _must_go_on(self, failed: bool) -> bool:
        return self._stopping or (self._bytes >= ENOUGH_BYTES and not failed)

    def _due_for(self, now: float) -> float:
        if self._failure_at == now or self._bytes >= ENOUGH_BYTES:
            return now
        if now - self._failure_at < 3 * AFTER_FAILURE_SECONDS:
            return min(self._earned_until, now + AFTER_FAILURE_SECONDS)
        return self._earned_until

    def _wait_until_due(self) -> bool:
        with self._changed:
            while not self._stopping and (left := self.seconds_until_due) > 0:
                self._changed.wait(None if left == inf else left)
            return not self._stopping

    def _insert_file(self, file: Path) -> None:
        requests, unreadable = read_records(file)
        self._insert(requests)
        if unreadable:
            log.warning(
                "%d records of the journal could not be read. That is harmless only if a crash "
                "or a full disk cut them short, since their senders then got no answer.",
                unreadable,
            )
            self._on_unreadable(unreadable)
        file.unlink()


def _is_small_and_sound(request: bytes) -> bool:
    """Whether the insert is sure to accept it."""
    try:
        parse(ExportTraceServiceRequest, request, MAX_POST_BYTES)
        if len(request) > MAX_RESOURCE_BYTES:  # A smaller one cannot exceed the other limits.
            span_groups(request)
    except BadRequest:
        return False
    return True
