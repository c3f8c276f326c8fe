"""Decides what one client request sends to the upstream, and has each attempt recorded."""

import asyncio
from dataclasses import dataclass

import h11

from prefixwatch.collector.call import Call
from prefixwatch.collector.log import contained
from prefixwatch.collector.proxy import headers
from prefixwatch.collector.proxy.connection import Connection
from prefixwatch.collector.proxy.recorder import Copy, Recorder, decompressed
from prefixwatch.collector.proxy.transfer import Outgoing, Transfer, UpstreamError
from prefixwatch.collector.proxy.upstream import Upstream
from prefixwatch.collector.rewrite import beta
from prefixwatch.collector.rewrite.recovery import Amended, Recoverable, Recovery
from prefixwatch.collector.wire.routes import Route, find_route

CLIENT_IDLE_SECONDS = 300


@dataclass(frozen=True)
class Setup:
    upstream: Upstream
    recorder: Recorder
    add_beta: bool
    recovery: Recovery | None


class Relay:
    """A Claude request is read whole before it is sent on. Any other is passed as it comes."""

    def __init__(self, setup: Setup, client: Connection, request: h11.Request) -> None:
        self._setup = setup
        self._client = client
        self._fields = headers.as_mapping(request)
        self._request = Outgoing(
            request.method,
            setup.upstream.path + headers.path_of(request),
            headers.for_upstream(request, setup.upstream.host),
        )
        self._method = request.method.decode()
        self._url = setup.upstream.origin + self._request.target.partition(b"?")[0].decode()

    async def run(self) -> None:
        """Raises UpstreamError, or h11.RemoteProtocolError for a malformed request."""
        if self._client.http.they_are_waiting_for_100_continue:
            proceed = h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue")
            self._client.send(proceed)
        if (route := find_route(self._method, self._url)) is None:
            with Transfer(self._setup.upstream, self._client) as transfer:
                await transfer.send(self._request)
                await transfer.pass_response()
            return
        with Copy(self._setup.recorder) as copy:
            async with asyncio.timeout(CLIENT_IDLE_SECONDS):
                event = await self._client.receive()
                while type(event) is h11.Data and copy.add(event.data):
                    event = await self._client.receive()
            request = self._request._replace(body=copy.value(), following=event)
            if copy.whole:
                await self._watch(route, request)
            else:
                await self._attempt(self._call(b""), request)

    async def _watch(self, route: Route, request: Outgoing) -> None:
        if "content-encoding" in self._fields:
            # Recorded, but never rewritten.
            body = await asyncio.to_thread(decompressed, self._fields, request.body)
            await self._attempt(self._call(body), request)
            return
        if self._setup.add_beta:
            with contained:
                request = _with_beta(route, request)
        recovery = self._setup.recovery
        recoverable = Recoverable(recovery, route, request.body) if recovery else None
        kept = recoverable.kept if recoverable else None
        if retry := await self._attempt(*self._amended(request, kept), recoverable):
            await self._attempt(*self._amended(request, retry))

    def _call(self, body: bytes) -> Call:
        call = self._setup.recorder.begin(self._method, self._url, self._fields)
        call.request_body = body
        return call

    def _amended(self, request: Outgoing, amended: Amended | None) -> tuple[Call, Outgoing]:
        call = self._call(request.body)
        if amended:
            amended.record(call)
            request = request.with_body(amended.body)
            if amended.needs_beta_header:
                request = request._replace(headers=headers.with_beta(request.headers))
        return call, request

    async def _attempt(
        self, call: Call, request: Outgoing, recoverable: Recoverable | None = None
    ) -> Amended | None:
        """It may keep a 400 from the client and return what to send instead."""
        recorder = self._setup.recorder
        if betas := headers.betas(request.headers):
            call.request_headers = {**call.request_headers, "anthropic-beta": betas}
        with Copy(recorder) as copy, Transfer(self._setup.upstream, self._client, copy) as transfer:
            try:
                response = await transfer.send(request)
                call.status = response.status_code
                call.response_headers = fields = headers.as_mapping(response)
                fields.pop("set-cookie", None)
                if (
                    recoverable
                    and call.status == 400
                    and await transfer.hold_response()
                    and (retry := recoverable.retry(decompressed(fields, copy.value())))
                ):
                    return retry
                await transfer.pass_response()
            except UpstreamError as error:
                call.error = type(error.__cause__).__name__
                raise
            except asyncio.CancelledError:
                # As in the hook, to stop reading a response is no failure.
                call.error = "" if call.status else "ClientDisconnected"
                raise
            finally:
                call.response_body = copy.value()
                recorder.finish(call)
        return None


def _with_beta(route: Route, request: Outgoing) -> Outgoing:
    body, in_header = beta.request_with_beta(route, request.body)
    if in_header:
        return request._replace(headers=headers.with_beta(request.headers))
    return request if body is request.body else request.with_body(body)
