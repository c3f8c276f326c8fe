"""POST /v1/traces, as the OTLP/HTTP specification defines it."""

import asyncio
import io
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aiohttp import web
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from prometheus_client import CollectorRegistry, Counter

from prefixwatch.collector.receiver.batches import Batcher
from prefixwatch.collector.receiver.otlp_json import to_protobuf
from prefixwatch.core.otlp import (
    MAX_REQUEST_BYTES,
    TRACES_PATH,
    BadRequest,
    Sink,
    TooLarge,
    Unavailable,
)
from prefixwatch.core.server.compression import CODECS, CORRUPT, decompress

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_HELD_BYTES = 3 * MAX_REQUEST_BYTES
"""Of all the requests that are being read or wait to be written."""
READ_SECONDS = 30

log = logging.getLogger(__name__)


def add_receiver(app: web.Application, sink: Sink, metrics: CollectorRegistry) -> None:
    """A request is acknowledged only after `sink` has returned."""
    receiver = _Receiver(sink, metrics)
    app.router.add_post(TRACES_PATH, receiver.handle)
    app.on_cleanup.append(receiver.close)


class _Receiver:
    def __init__(self, sink: Sink, metrics: CollectorRegistry) -> None:
        self._batcher = Batcher(sink)
        self._held = 0
        # One at a time, so that bodies that swell cannot do it all at once.
        self._decoding = asyncio.Lock()
        self._answers = Counter(
            "prefixwatch_otlp_requests", "OTLP requests, by status.", ["status"], registry=metrics
        )

    async def close(self, _: web.Application) -> None:
        self._batcher.close()

    async def handle(self, request: web.Request) -> web.Response:
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if request.content_type not in (PROTOBUF, JSON) or encoding not in ("identity", *CODECS):
            wanted = f"send {PROTOBUF} or {JSON}, plain or in one of {', '.join(CODECS)}"
            return self._answer(request, 415, wanted)
        try:
            with self._memory() as hold:
                body = await _read(request, hold)
                if encoding in CODECS or request.content_type == JSON:
                    async with self._decoding:
                        hold(-len(body))
                        body = await asyncio.to_thread(
                            _decode, body, encoding, request.content_type
                        )
                        hold(len(body))
                await self._batcher.write(body)
        except BadRequest as error:
            log.warning("Refused an OTLP request from %s: %r", request.remote, str(error))
            return self._answer(request, 413 if isinstance(error, TooLarge) else 400, str(error))
        except Unavailable as error:
            return self._answer(request, 503, str(error))
        except (TimeoutError, ConnectionError):
            return self._answer(request, 503, f"the body did not arrive within {READ_SECONDS} s")
        return self._answer(request, 200)

    @contextmanager
    def _memory(self) -> Iterator[Callable[[int], None]]:
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self._held + size > MAX_HELD_BYTES:
                raise Unavailable("too many requests are waiting to be stored")
            held += size
            self._held += size

        try:
            yield hold
        finally:
            self._held -= held

    def _answer(self, request: web.Request, status: int, problem: str = "") -> web.Response:
        self._answers.labels(status).inc()
        headers = {"Retry-After": "1"} if status == 503 else {}
        if request.content_type == JSON:
            body = {"message": problem} if problem else {}
            return web.json_response(body, status=status, headers=headers)
        # Without a message this is empty, as is the ExportTraceServiceResponse of a success.
        encoded = Status(message=problem).SerializeToString()
        return web.Response(body=encoded, status=status, headers=headers, content_type=PROTOBUF)


async def _read(request: web.Request, hold: Callable[[int], None]) -> bytes:
    _check_size(request.content_length or 0)
    body = io.BytesIO()
    async with asyncio.timeout(READ_SECONDS):
        async for chunk in request.content.iter_any():
            _check_size(body.tell() + len(chunk))
            hold(len(chunk))
            body.write(chunk)
    return body.getvalue()


def _decode(body: bytes, encoding: str, content_type: str) -> bytes:
    if encoding in CODECS:
        try:
            body = decompress(encoding, body, MAX_REQUEST_BYTES + 1)
        except CORRUPT as error:
            raise BadRequest(f"the body is not valid {encoding}: {error}") from error
        _check_size(len(body))
    return to_protobuf(body) if content_type == JSON else body


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLarge(f"the body is over {MAX_REQUEST_BYTES >> 20} MiB; send smaller batches")
