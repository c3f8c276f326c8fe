"""Watches httpx and httpx2, through which the Anthropic SDK and LiteLLM send.

The two have the same interface and separate classes, so each is given here as a module.
"""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from types import ModuleType
from typing import Any

from prefixwatch.collector.hook import anthropic_sdk
from prefixwatch.collector.hook.attempt import Attempt
from prefixwatch.collector.hook.patch import Patches
from prefixwatch.collector.hook.sending import Outgoing, watch_async, watch_sync
from prefixwatch.collector.wire.routes import find_route

# Many other APIs have a path that ends in /messages, but only Claude's asks for this header.
_VERSION_HEADER = "anthropic-version"
# On Bedrock and Vertex the version is in the body, and the path is theirs alone.
_CLOUD_PATH = re.compile(rb"/model/.+/(?:invoke|converse|count-tokens)|/publishers/anthropic/")


def patch(patches: Patches, httpx: ModuleType) -> None:
    library = Httpx(httpx)
    patches.wrap(httpx.Client, "send", partial(watch_sync, library))
    patches.wrap(httpx.AsyncClient, "send", partial(watch_async, library))


class Httpx:
    def __init__(self, httpx: ModuleType) -> None:
        self._httpx = httpx

    def recognise(self, sender: Any, request: Any) -> Outgoing | None:
        path = request.url.raw_path.partition(b"?")[0]
        if _VERSION_HEADER not in request.headers and not _CLOUD_PATH.search(path):
            return None
        url = f"{request.url.scheme}://{request.url.netloc.decode()}{path.decode()}"
        client = (built_by := anthropic_sdk.clients.get(request)) and built_by()
        if not (route := find_route(request.method, url, anthropic_sdk.provider_of(client))):
            return None
        try:
            body = request.content
        except self._httpx.RequestNotRead:
            body = b""  # reading it would use up the caller's iterator, so the call is only counted
        return Outgoing(route, request.method, url, dict(request.headers.items()), body, client)

    def changed(self, request: Any, headers: Mapping[str, str], body: bytes) -> Any:
        merged = request.headers.copy()
        for name, value in headers.items():
            merged[name] = value
        # An empty body stands for one that could not be read, which is then sent as it was.
        content = {"content": body} if body else {"stream": request.stream}
        return self._httpx.Request(
            request.method, request.url, headers=merged, extensions=request.extensions, **content
        )

    def watch(self, attempt: Attempt, request: Any, response: Any) -> None:
        attempt.responded(response.status_code, response.headers.items())
        try:
            attempt.finish(response.content)
        except self._httpx.ResponseNotRead:
            attempt.expect_stream(self._decompress)
            response.stream = _tee_class(self._httpx)(response.stream, attempt)

    def read(self, response: Any) -> bytes:
        return bytes(response.read())

    async def read_async(self, response: Any) -> bytes:
        return bytes(await response.aread())

    def _decompress(self, encoding: str, body: bytes) -> bytes:
        """By the same decoders as the caller's. A body that was cut short gives what it has."""
        httpx, headers = self._httpx, {"content-encoding": encoding}
        chunks: list[bytes] = []
        with suppress(httpx.DecodingError):
            response = httpx.Response(200, headers=headers, stream=httpx.ByteStream(body))
            chunks.extend(response.iter_bytes())
        return b"".join(chunks)


class _Tee:
    """Copies a body as its caller reads it, and never reads ahead.

    It holds no reference to the response, so that dropping one still closes it at once.
    """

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
                if self._attempt.received(chunk):
                    self._attempt.end()
                yield chunk
        except Exception as error:
            self._attempt.end(error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                if self._attempt.received(chunk):
                    await self._attempt.end_async()
                yield chunk
        except Exception as error:
            await self._attempt.end_async(error)
            raise

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._attempt.end()

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        except BaseException:
            self._attempt.finish()
            raise
        await self._attempt.end_async()

    def __del__(self) -> None:
        self._attempt.finish()


@cache
def _tee_class(httpx: ModuleType) -> type:
    """httpx reads only a stream that derives from its own classes."""
    return type("Tee", (_Tee, httpx.SyncByteStream, httpx.AsyncByteStream), {})
