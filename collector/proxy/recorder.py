"""Keeps copies of bodies, within limits, and hands each finished call to the observers."""

import asyncio
import io
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import urllib3

from prefixwatch.collector.call import Call, kept_headers
from prefixwatch.collector.export.keys import key_from_headers
from prefixwatch.collector.hook.tags import MAX_CHARACTERS
from prefixwatch.collector.log import contained, log

MAX_BODY_BYTES = 256 * 1024 * 1024
"""The API's limit for a Message Batch. For one message it is 32 MB."""
MAX_HELD_BYTES = 1024 * 1024 * 1024

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-")
_WARNING_SECONDS = 60


class Recorder:
    """Used from the event loop. Observers run on a thread, so that none can hold up traffic."""

    def __init__(self, observers: Sequence[Callable[[Call], None]], behind_gateway: bool) -> None:
        self.held = 0
        self._observers = observers
        self._behind_gateway = behind_gateway
        self._worker = ThreadPoolExecutor(1, "prefixwatch-record")
        self._next_warning = 0.0

    def begin(self, method: str, url: str, headers: Mapping[str, str]) -> Call:
        def label(name: str) -> str:
            return headers.get(f"x-prefixwatch-{name}", "")[:MAX_CHARACTERS]

        parent = _TRACEPARENT.match(headers.get("traceparent", ""))
        return Call(
            time_ns=time.time_ns(),
            method=method,
            url=url,
            request_headers=kept_headers(headers),
            client_key=key_from_headers(headers),
            trace_id=parent[1] if parent else "",
            parent_span_id=parent[2] if parent else "",
            span_id=os.urandom(8).hex(),
            service=label("service"),
            version=label("version"),
            environment=label("environment"),
            conversation_id=label("conversation"),
            tenant=label("tenant"),
            behind_gateway=self._behind_gateway,
        )

    def finish(self, call: Call) -> None:
        call.duration_ns = max(time.time_ns() - call.time_ns, 0)
        size = len(call.request_body) + len(call.response_body)
        if self.held > MAX_HELD_BYTES:
            return self.overflowed()
        self.held += size
        done = asyncio.get_running_loop().run_in_executor(self._worker, self._deliver, call)
        done.add_done_callback(lambda _: self.release(size))
        return None

    def release(self, size: int) -> None:
        self.held -= size

    def overflowed(self) -> None:
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _WARNING_SECONDS
            log.warning(
                "A call was forwarded but not fully recorded: a body is over %d MiB, or all "
                "bodies in flight are over %d MiB",
                MAX_BODY_BYTES >> 20,
                MAX_HELD_BYTES >> 20,
            )

    def close(self) -> None:
        self._worker.shutdown()

    def _deliver(self, call: Call) -> None:
        with contained:
            call.response_body = decompressed(call.response_headers, bytes(call.response_body))
        for observer in self._observers:
            with contained:
                observer(call)


class Copy:
    """A body as it passes. Past a limit it stops growing, and the traffic goes on."""

    def __init__(self, recorder: Recorder) -> None:
        self.whole = True
        self._recorder = recorder
        self._buffer = io.BytesIO()

    def __enter__(self) -> "Copy":
        return self

    def __exit__(self, *_: object) -> None:
        self._recorder.release(self._buffer.tell())

    def add(self, data: bytes) -> bool:
        recorder = self._recorder
        if self.whole and (
            self._buffer.tell() + len(data) > MAX_BODY_BYTES
            or recorder.held + len(data) > MAX_HELD_BYTES
        ):
            self.whole = False
            recorder.overflowed()
        if self.whole:
            recorder.held += self._buffer.write(data)
        return self.whole

    def value(self) -> bytes:
        return self._buffer.getvalue()


def decompressed(headers: Mapping[str, str], body: bytes) -> bytes:
    """A body that is cut short, or expands past the limit, gives what it has up to there."""
    if not (encoding := headers.get("content-encoding")):
        return body
    reader = urllib3.HTTPResponse(
        io.BytesIO(body), {"content-encoding": encoding}, preload_content=False
    )
    plain = io.BytesIO()
    with suppress(urllib3.exceptions.DecodeError):
        while plain.tell() < MAX_BODY_BYTES and (data := reader.read1(1 << 16, True)):
            plain.write(data)
    return plain.getvalue()
