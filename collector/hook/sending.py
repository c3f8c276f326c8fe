"""The one path that every call takes: watched, changed if the options say so, and perhaps retried.

It wraps the method by which a library sends a finished HTTP request. That is below every SDK and
framework, and above the mock transports and cassettes that tests put in.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, Protocol

from prefixwatch.collector.call import Call
from prefixwatch.collector.export.keys import key_from_headers
from prefixwatch.collector.hook import anthropic_sdk, call_sites
from prefixwatch.collector.hook.attempt import Attempt, begin_observers, observers
from prefixwatch.collector.hook.options import options
from prefixwatch.collector.hook.patch import Method
from prefixwatch.collector.hook.waiting import wait_for_spans, wait_for_spans_async
from prefixwatch.collector.log import contained, log
from prefixwatch.collector.rewrite import beta
from prefixwatch.collector.rewrite.recovery import Amended, Recoverable
from prefixwatch.collector.rewrite.signing import UnknownSignerError, signed_again
from prefixwatch.collector.wire.routes import Route


class Outgoing(NamedTuple):
    """A request to Claude. Header names are in lower case, and the URL has no query or login."""

    route: Route
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes
    sdk_client: Any = None


class Library(Protocol):
    """What differs between HTTP libraries. Only `read` and `read_async` may block."""

    def recognise(self, sender: Any, request: Any) -> Outgoing | None:
        """None unless it is a call to Claude. It runs for all of the application's traffic."""

    def changed(self, request: Any, headers: Mapping[str, str], body: bytes) -> Any:
        """A copy of the request, with this body and with these headers replaced."""

    def watch(self, attempt: Attempt, request: Any, response: Any) -> None:
        """Has the attempt finish when the caller has read the response."""

    def read(self, response: Any) -> bytes:
        """The body of an error, which the caller can still read afterwards."""

    async def read_async(self, response: Any) -> bytes: ...


class _Sending:
    """One request of the caller's. It makes one attempt, or two if recovery retries it."""

    def __init__(self, library: Library, request: Any, original: Outgoing) -> None:
        self.in_flight = False
        self._library, self._request, self._original = library, request, original
        self._wanted = original
        self._attempt: Attempt | None = None
        if options.add_beta:
            with contained:
                self._wanted = _with_beta(original)
        self._recoverable = options.recovery and Recoverable(
            options.recovery, original.route, self._wanted.body
        )
        self._amended = self._recoverable.kept if self._recoverable else None

    @property
    def finished(self) -> bool:
        """False while the caller has yet to read the body."""
        return self._attempt is not None and self._attempt.finished

    @contextmanager
    def attempt(self) -> Iterator[Any]:
        """Gives the request to send, which is the caller's own unless an option changes it."""
        request, self._attempt = self._request, None
        with contained:
            request, self._attempt = self._begin()
        try:
            self.in_flight = True
            _current.set(self)
            yield request
        except BaseException as error:
            if self._attempt:
                self._attempt.finish(error=error)
            raise
        finally:
            self.in_flight = False
            # `reset` would fail when a dropped coroutine is closed in another context.
            _current.set(None)

    def responded(self, response: Any) -> bool:
        """Whether to read the response and ask `retries`."""
        with contained:
            if self._attempt:
                self._library.watch(self._attempt, self._request, response)
                return bool(self._recoverable) and response.status_code == 400
        return False

    def retries(self, refusal: bytes) -> bool:
        self._amended = self._recoverable.retry(refusal) if self._recoverable else None
        return self._amended is not None

    def _begin(self) -> tuple[Any, Attempt]:
        request, reported = self._request, self._wanted
        sent = _amend(reported, self._amended) if self._amended else reported
        if sent != self._original:
            try:
                request = self._library.changed(request, _new_headers(sent), sent.body)
            except UnknownSignerError:
                _warn_of_unknown_signer()
                sent = reported = self._original
                self._amended = self._recoverable = None
        attempt = Attempt(sent.method, sent.url, sent.headers, reported.body)
        if self._amended:
            self._amended.record(attempt.call)
        _describe_client(attempt.call, sent)
        with contained:
            call_sites.describe(attempt.call)
            for observer in tuple(begin_observers):
                observer(attempt.call)
        return request, attempt


_current: ContextVar[_Sending | None] = ContextVar("prefixwatch.sending", default=None)


def watch_sync(library: Library, send: Method) -> Method:
    def wrapper(sender: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if not (sending := _start(library, sender, request)):
            return send(sender, request, *args, **kwargs)
        try:
            with sending.attempt() as first:
                response = send(sender, first, *args, **kwargs)
            if sending.responded(response) and sending.retries(library.read(response)):
                with sending.attempt() as second:
                    response = send(sender, second, *args, **kwargs)
                sending.responded(response)
        except Exception:
            wait_for_spans()
            raise
        if sending.finished:
            wait_for_spans()
        return response

    return wrapper


def watch_async(library: Library, send: Method) -> Method:
    async def wrapper(sender: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if not (sending := _start(library, sender, request)):
            return await send(sender, request, *args, **kwargs)
        try:
            with sending.attempt() as first:
                response = await send(sender, first, *args, **kwargs)
            if sending.responded(response) and sending.retries(await library.read_async(response)):
                with sending.attempt() as second:
                    response = await send(sender, second, *args, **kwargs)
                sending.responded(response)
        except Exception:
            await wait_for_spans_async()
            raise
        if sending.finished:
            await wait_for_spans_async()
        return response

    return wrapper


def _start(library: Library, sender: Any, request: Any) -> _Sending | None:
    # One library may send through another, as aiobotocore can through httpx. The outer one counts.
    outer = _current.get()
    if observers and not (outer and outer.in_flight):
        with contained:
            if outgoing := library.recognise(sender, request):
                return _Sending(library, request, outgoing)
    return None


def _with_beta(outgoing: Outgoing) -> Outgoing:
    body, needs_header = beta.request_with_beta(outgoing.route, outgoing.body)
    return _replace(outgoing, body, needs_header)


def _amend(outgoing: Outgoing, amended: Amended) -> Outgoing:
    return _replace(outgoing, amended.body, amended.needs_beta_header)


def _replace(outgoing: Outgoing, body: bytes, needs_beta_header: bool) -> Outgoing:
    headers = dict(outgoing.headers)
    if needs_beta_header:
        headers["anthropic-beta"] = beta.header_with_beta(headers.get("anthropic-beta", ""))
    return outgoing._replace(headers=headers, body=body)


def _new_headers(sent: Outgoing) -> dict[str, str]:
    headers = {"content-length": str(len(sent.body))} if sent.body else {}
    if betas := sent.headers.get("anthropic-beta"):
        headers["anthropic-beta"] = betas
    return headers | signed_again(sent.method, {**sent.headers, **headers}, sent.body)


def _describe_client(call: Call, outgoing: Outgoing) -> None:
    call.provider = outgoing.route.provider
    if outgoing.sdk_client is not None:
        anthropic_sdk.describe(call, outgoing.sdk_client)
    call.client_key = call.client_key or key_from_headers(outgoing.headers)


@cache
def _warn_of_unknown_signer() -> None:
    log.warning(
        "prefixwatch cannot apply add_beta or recover to a request that was signed for AWS without "
        "botocore. It is watched, and sent unchanged."
    )
