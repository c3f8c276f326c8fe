"""One HTTP attempt while it runs, whichever library makes it, and who is told when it ends."""

import os
import time
from collections.abc import Callable, Iterable, Mapping

from opentelemetry import trace

from prefixwatch.collector.call import Call, kept_headers
from prefixwatch.collector.hook.tags import labels
from prefixwatch.collector.hook.waiting import wait_for_spans, wait_for_spans_async
from prefixwatch.collector.log import contained, log

Observer = Callable[[Call], None]
"""Runs on the caller's thread, or in the garbage collector: it must be quick and take no lock."""

MAX_RESPONSE_BYTES = 256_000_000

_LAST_EVENT = b"event: message_stop\n"

observers: list[Observer] = []
begin_observers: list[Observer] = []
"""These get each call before it is sent, while the stack that made it is still there."""
_streaming: set["Attempt"] = set()


class Attempt:
    def __init__(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> None:
        parent = trace.get_current_span().get_span_context()
        conversation, tenant, tags = labels.get()
        self.call = Call(
            time_ns=time.time_ns(),
            method=method,
            url=url,
            request_headers=kept_headers(headers),
            request_body=body,
            trace_id=f"{parent.trace_id:032x}" if parent.is_valid else "",
            parent_span_id=f"{parent.span_id:016x}" if parent.is_valid else "",
            # Not `random`, whose sequence the application may have seeded.
            span_id=os.urandom(8).hex(),
            conversation_id=conversation,
            tenant=tenant,
            tags=tags,
        )
        self._began = time.monotonic_ns()
        self._process = os.getpid()
        self._received = bytearray()
        self._decompress: Callable[[str, bytes], bytes] | None = None
        self.finished = False

    def responded(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self.call.status = status
        self.call.response_headers = kept = {name.lower(): value for name, value in headers}
        kept.pop("set-cookie", None)

    def expect_stream(self, decompress: Callable[[str, bytes], bytes] | None = None) -> None:
        """The body will come through `received`, as the caller reads it."""
        self._decompress = decompress
        _streaming.add(self)

    def end(self, error: Exception | None = None) -> None:
        """Finishes, and holds the caller on a host that would otherwise lose the span."""
        if not self.finished:
            self.finish(error=error)
            wait_for_spans()

    async def end_async(self, error: Exception | None = None) -> None:
        if not self.finished:
            self.finish(error=error)
            await wait_for_spans_async()

    def received(self, chunk: bytes) -> bool:
        """True at the last event, where a caller may stop and never close the stream."""
        if len(self._received) < MAX_RESPONSE_BYTES and not self.finished:
            self._received += chunk
        return _LAST_EVENT in chunk

    def finish(self, body: bytes | None = None, error: BaseException | None = None) -> None:
        """Only the first call counts. It never raises."""
        if self.finished:
            return
        self.finished = True
        with contained:
            _streaming.discard(self)
            if self._process != os.getpid():
                return  # a stream inherited through a fork is the parent's to report
            self.call.duration_ns = time.monotonic_ns() - self._began
            self.call.error = type(error).__name__ if error else ""
            self.call.response_body = self._streamed_body() if body is None else body
            for observer in tuple(observers):
                with contained:
                    observer(self.call)

    def _streamed_body(self) -> bytes:
        body = bytes(self._received)
        self._received.clear()
        if len(body) >= MAX_RESPONSE_BYTES:
            log.warning("prefixwatch read only the first %d bytes of a response", len(body))
        encoding = self.call.response_headers.get("content-encoding")
        return self._decompress(encoding, body) if encoding and self._decompress else body


def finish_open_streams() -> None:
    for attempt in tuple(_streaming):
        attempt.finish()
