"""Watches boto3's `bedrock-runtime` clients, without importing botocore for those who have none."""

import json
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from prefixwatch.collector.hook.attempt import Attempt, observers
from prefixwatch.collector.hook.options import options
from prefixwatch.collector.hook.patch import Method, Patches
from prefixwatch.collector.log import contained
from prefixwatch.collector.rewrite import beta
from prefixwatch.collector.rewrite.recovery import Amended, Recoverable
from prefixwatch.collector.wire.routes import Route, find_route

# The caller's own body, and what recovery sends in its place.
_replaced: ContextVar[tuple[bytes, Amended] | None] = ContextVar("prefixwatch.boto", default=None)


def patch(patches: Patches, endpoint_module: ModuleType) -> None:
    # The first runs once for a call, before signing; the second for each attempt.
    patches.wrap(endpoint_module.Endpoint, "make_request", lambda make: _add_beta(_recover(make)))
    patches.wrap(endpoint_module.Endpoint, "_send", _watch_send)


def _route(endpoint: Any, method: str, url: str) -> Route | None:
    if observers and endpoint._endpoint_prefix == "bedrock-runtime":
        return find_route(method, url)
    return None


def _add_beta(make_request: Method) -> Method:
    def wrapper(endpoint: Any, operation_model: Any, request_dict: dict[str, Any]) -> Any:
        with contained:
            route = options.add_beta and _route(
                endpoint, request_dict["method"], request_dict["url"]
            )
            if route and beta.takes_beta(route, ""):
                body = beta.body_with_beta(route, json.loads(_bytes(request_dict["body"])))
                request_dict = {**request_dict, "body": json.dumps(body).encode()}
        return make_request(endpoint, operation_model, request_dict)

    return wrapper


def _recover(make_request: Method) -> Method:
    def wrapper(endpoint: Any, operation_model: Any, request_dict: dict[str, Any]) -> Any:
        recoverable = None
        with contained:
            recovery = options.recovery
            if recovery and (
                route := _route(endpoint, request_dict["method"], request_dict["url"])
            ):
                recoverable = Recoverable(recovery, route, _bytes(request_dict["body"]))
        if recoverable is None:
            return make_request(endpoint, operation_model, request_dict)

        def send(amended: Amended | None) -> Any:
            body = amended.body if amended else request_dict["body"]
            token = _replaced.set(amended and (recoverable.body, amended))
            try:
                return make_request(endpoint, operation_model, {**request_dict, "body": body})
            finally:
                _replaced.reset(token)

        result = send(recoverable.kept)
        if result[0].status_code == 400 and (retry := recoverable.retry(result[0].content)):
            return send(retry)
        return result

    return wrapper


def _watch_send(send: Method) -> Method:
    def wrapper(endpoint: Any, request: Any) -> Any:
        attempt = None
        with contained:
            if _route(endpoint, request.method, request.url):
                url = request.url.partition("?")[0]
                attempt = Attempt(request.method, url, {}, _bytes(request.body))
                if replaced := _replaced.get():
                    attempt.call.request_body, amended = replaced
                    amended.record(attempt.call)
        if attempt is None:
            return send(endpoint, request)
        try:
            response = send(endpoint, request)
        except BaseException as error:
            attempt.finish(error=error)
            raise
        with contained:
            attempt.responded(response.status_code, response.headers.items())
            if request.stream_output:
                attempt.expect_stream()
                response.raw = _Tee(response.raw, attempt)
            else:
                attempt.finish(response.content)
        return response

    return wrapper


def _bytes(body: Any) -> bytes:
    """InvokeModel also takes text, or a file that can seek."""
    if hasattr(body, "seek"):
        position = body.tell()
        content = body.read()
        body.seek(position)
        body = content
    return body.encode() if isinstance(body, str) else bytes(body or b"")


class _Tee:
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
        self._attempt.finish()
        self._raw.close()

    def __del__(self) -> None:
        self._attempt.finish()

    def _chunks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        while (chunk := self._reading(next, chunks, None)) is not None:
            self._copy(chunk)
            yield chunk
        self._attempt.finish()

    def _reading(self, read: Method, *args: Any, **kwargs: Any) -> Any:
        try:
            return read(*args, **kwargs)
        except Exception as error:
            self._attempt.finish(error=error)
            raise

    def _copy(self, data: bytes) -> None:
        self._attempt.received(data)
        if getattr(self._raw, "closed", False):
            self._attempt.finish()
