"""Copies a streamed httpx response as its caller reads it, and never reads ahead."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

import httpx2

from prefixwatch.collector.hook.attempt import Attempt


def watch_response(attempt: Attempt, response: httpx2.Response) -> None:
    attempt.responded(response.status_code, response.headers.items())
    try:
        attempt.finish(response.content)
    except httpx2.ResponseNotRead:
        attempt.expect_stream(_decompress)
        response.stream = _Tee(response.stream, attempt)


class _Tee(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Holds no reference to the response, so that dropping one still closes it at once."""

    # The SDK looks for this at every event, and a miss through `__getattr__` is slow.
    stream_observer = None

    def __init__(self, stream: Any, attempt: Attempt) -> None:
        self._stream = stream
        self._attempt = attempt

    def __getattr__(self, name: str) -> Any:
        # httpx and the SDK keep things on the stream, such as `elapsed`.
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._attempt.received(chunk)
                yield chunk
        except Exception as error:
            self._attempt.finish(error=error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._attempt.received(chunk)
                yield chunk
        except Exception as error:
            self._attempt.finish(error=error)
            raise

    def close(self) -> None:
        self._attempt.finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._attempt.finish()
        await self._stream.aclose()

    def __del__(self) -> None:
        self._attempt.finish()


def _decompress(encoding: str, body: bytes) -> bytes:
    """By the same decoders as the caller's. A body that was cut short gives what it has."""
    headers = {"content-encoding": encoding}
    chunks: list[bytes] = []
    with suppress(httpx2.DecodingError):
        response = httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(body))
        chunks.extend(response.iter_bytes())
    return b"".join(chunks)
