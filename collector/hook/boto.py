"""Watches the `bedrock-runtime` clients of botocore and aiobotocore."""

import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from copy import copy
from functools import partial
from types import ModuleType
from typing import Any

from prefixwatch.collector.hook.attempt import Attempt
from prefixwatch.collector.hook.httpx_clients import Httpx
from prefixwatch.collector.hook.options import options
from prefixwatch.collector.hook.patch import Method, Patches
from prefixwatch.collector.hook.sending import Outgoing, watch_async, watch_sync
from prefixwatch.collector.log import contained
from prefixwatch.collector.rewrite.signing import note_signer
from prefixwatch.collector.wire.routes import find_route


def patch(patches: Patches, endpoint: ModuleType) -> None:
    patches.wrap(endpoint.Endpoint, "_send", partial(watch_sync, _Botocore()))


def patch_async(patches: Patches, endpoint: ModuleType) -> None:
    patches.wrap(endpoint.AioEndpoint, "_send", partial(watch_async, _Aiobotocore()))


def patch_signer(patches: Patches, auth: ModuleType) -> None:
    """botocore has a second signer, in a module of its own, where awscrt is installed."""
    signer_class = getattr(auth, "CrtSigV4Auth", None) or auth.SigV4Auth
    patches.wrap(signer_class, "add_auth", _note_signer)


def _note_signer(add_auth: Method) -> Method:
    def wrapper(signer: Any, request: Any) -> Any:
        result = add_auth(signer, request)
        if options.add_beta or options.recovery:
            with contained:
                note_signer(signer, request)
        return result

    return wrapper


class _Botocore:
    def recognise(self, sender: Any, request: Any) -> Outgoing | None:
        if sender._endpoint_prefix != "bedrock-runtime":
            return None
        url = request.url.partition("?")[0]
        if not (route := find_route(request.method, url)):
            return None
        headers = {name.lower(): _bytes(value).decode() for name, value in request.headers.items()}
        return Outgoing(route, request.method, url, headers, _bytes(request.body))

    def changed(self, request: Any, headers: Mapping[str, str], body: bytes) -> Any:
        changed = copy(request)
        changed.headers, changed.body = request.headers.copy(), body
        changed.headers.update(headers)
        return changed

    def watch(self, attempt: Attempt, request: Any, response: Any) -> None:
        attempt.responded(response.status_code, response.headers.items())
        if request.stream_output:
            attempt.expect_stream()
            response.raw = _Urllib3Tee(response.raw, attempt)
        else:
            attempt.finish(response.content)

    def read(self, response: Any) -> bytes:
        return bytes(response.content)

    async def read_async(self, response: Any) -> bytes:
        return bytes(await response.content)


class _Aiobotocore(_Botocore):
    """It sends through aiohttp, or on request through httpx."""

    def watch(self, attempt: Attempt, request: Any, response: Any) -> None:
        raw = response.raw
        if hasattr(raw, "aread"):
            httpx = sys.modules[type(raw).__module__.partition(".")[0]]
            Httpx(httpx).watch(attempt, request, raw)
            return
        attempt.responded(response.status_code, response.headers.items())
        if request.stream_output:
            attempt.expect_stream()
            raw.content = _AiohttpTee(raw.content, attempt)
        else:
            attempt.finish(response._content)


def _bytes(body: Any) -> bytes:
    """InvokeModel also takes text, or a file that can seek."""
    if hasattr(body, "seek"):
        position = body.tell()
        content = body.read()
        body.seek(position)
        body = content
    return body.encode() if isinstance(body, str) else bytes(body or b"")


class _Urllib3Tee:
    """Stands in for a urllib3 response, and copies what is read from it."""

    def __init__(self, raw: Any, attempt: Attempt) -> None:
        self._raw = raw
        self._attempt = attempt

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_raw"), name)

    def read(self, *args: Any, **kwargs: Any) -> Any:
        data = self._reading(self._raw.read, *args, **kwargs)
        self._copy(data or b"")
        return data

    def readinto(self, buffer: Any) -> Any:
        count = self._reading(self._raw.readinto, buffer)
        self._copy(bytes(memoryview(buffer)[:count]))
        return count

    def readlines(self, *args: Any) -> list[bytes]:
        lines: list[bytes] = self._reading(self._raw.readlines, *args)
        self._copy(b"".join(lines))
        return lines

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._chunks(self._raw.stream(*args, **kwargs))

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readlines())

    def close(self) -> None:
        self._attempt.end()
        self._raw.close()

    def __del__(self) -> None:
        self._attempt.finish()

    def _chunks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        while (chunk := self._reading(next, chunks, None)) is not None:
            self._copy(chunk)
            yield chunk
        self._attempt.end()

    def _reading(self, read: Method, *args: Any, **kwargs: Any) -> Any:
        try:
            return read(*args, **kwargs)
        except Exception as error:
            self._attempt.end(error)
            raise

    def _copy(self, data: bytes) -> None:
        self._attempt.received(data)
        if getattr(self._raw, "closed", False):
            self._attempt.end()


class _AiohttpTee:
    """Stands in for the `content` of an aiohttp response, in the ways that aiobotocore reads it."""

    def __init__(self, content: Any, attempt: Attempt) -> None:
        self._content = content
        self._attempt = attempt

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_content"), name)

    async def read(self, *args: Any, **kwargs: Any) -> bytes:
        try:
            data: bytes = await self._content.read(*args, **kwargs)
        except Exception as error:
            await self._attempt.end_async(error)
            raise
        await self._copy(data)
        return data

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        try:
            async for data, ends_chunk in self._content.iter_chunks():
                await self._copy(data)
                yield data, ends_chunk
        except Exception as error:
            await self._attempt.end_async(error)
            raise
        await self._attempt.end_async()

    def __del__(self) -> None:
        self._attempt.finish()

    async def _copy(self, data: bytes) -> None:
        self._attempt.received(data)
        if self._content.at_eof():
            await self._attempt.end_async()
