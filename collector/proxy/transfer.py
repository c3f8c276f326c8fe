"""Moves the bytes of one attempt between a client and the upstream, as they arrive."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import h11

from prefixwatch.collector.proxy import headers
from prefixwatch.collector.proxy.connection import Connection
from prefixwatch.collector.proxy.recorder import Copy
from prefixwatch.collector.proxy.upstream import Upstream

_MAX_HELD_EVENTS = 64
# Writing a large body at once would copy it whole, and stall the other calls meanwhile.
_SLICE_BYTES = 512 * 1024


class UpstreamError(Exception):
    """The upstream cannot be reached, hung up or does not speak HTTP. Its cause says which."""


class Outgoing(NamedTuple):
    method: bytes
    target: bytes
    headers: headers.Headers
    body: bytes = b""
    following: h11.Data | h11.EndOfMessage | None = None
    """What the client sent after `body`. Unless that is the end, the rest is still unread."""

    def with_body(self, body: bytes) -> "Outgoing":
        return self._replace(body=body, headers=headers.with_length(self.headers, len(body)))


class Transfer:
    """Leaving the context before the response has ended cancels the call upstream."""

    def __init__(self, upstream: Upstream, client: Connection, copy: Copy | None = None) -> None:
        self._upstream = upstream
        self._client = client
        self._copy = copy
        self._server: Connection | None = None
        self._upload: asyncio.Task[None] | None = None
        self._unsent: list[Any] = []

    def __enter__(self) -> "Transfer":
        return self

    def __exit__(self, *_: object) -> None:
        if self._upload:
            self._upload.cancel()
        if self._server:
            self._upstream.release(self._server)

    async def send(self, request: Outgoing) -> h11.Response:
        """Returns the head of the response, which the client has not been sent yet."""
        with _blaming_upstream():
            self._server = server = await self._upstream.connect()
            head = h11.Request(
                method=request.method, target=request.target, headers=request.headers
            )
            if type(request.following) is h11.EndOfMessage and len(request.body) <= _SLICE_BYTES:
                server.send(head, *_slices(request.body), request.following)
            else:
                server.send(head)
                # In a task, because a server may answer before it has read everything.
                self._upload = asyncio.create_task(self._pass_request(server, request))
            while type(response := await server.receive()) is h11.InformationalResponse:
                # The client has had its 100 from us.
                if response.status_code != 100 and self._client.http.their_http_version != b"1.0":
                    self._client.send(_passed(response))
        assert type(response) is h11.Response
        self._unsent = [_passed(response)]
        return response

    async def hold_response(self) -> bool:
        """Reads a short response without sending it on. False if it turns out to be long."""
        while len(self._unsent) < _MAX_HELD_EVENTS and not self._ended():
            await self._read()
        return self._ended()

    async def pass_response(self) -> None:
        self._read_arrived()
        while True:
            ended = self._ended()
            self._client.send(*self._unsent)
            self._unsent = []
            if ended:
                return
            await self._client.drain()
            await self._read()

    async def _pass_request(self, server: Connection, request: Outgoing) -> None:
        try:
            for piece in _slices(request.body):
                server.send(piece)
                await server.drain()
            if request.following:
                server.send(request.following)
            while server.http.our_state is h11.SEND_BODY:
                await server.drain()
                server.send(await self._client.receive())
        except h11.ProtocolError:
            server.abort()

    async def _read(self) -> None:
        assert self._server
        with _blaming_upstream():
            self._take(await self._server.receive())
        self._read_arrived()

    def _read_arrived(self) -> None:
        """What came in one read leaves in one write."""
        assert self._server
        try:
            while not self._ended() and (event := self._server.received()) is not h11.NEED_DATA:
                self._take(event)
        except h11.RemoteProtocolError as error:
            self._client.send(*self._unsent)
            raise UpstreamError from error

    def _take(self, event: Any) -> None:
        if type(event) is h11.Data:
            if self._copy:
                self._copy.add(event.data)
        elif self._client.http.their_http_version == b"1.0":
            event = h11.EndOfMessage()  # it cannot be sent trailers
        self._unsent.append(event)

    def _ended(self) -> bool:
        return bool(self._unsent) and type(self._unsent[-1]) is h11.EndOfMessage


def _slices(body: bytes) -> Iterator[h11.Data]:
    for start in range(0, len(body), _SLICE_BYTES):
        yield h11.Data(body[start : start + _SLICE_BYTES])


def _passed(head: h11.Response | h11.InformationalResponse) -> Any:
    kept = headers.end_to_end(head)
    return type(head)(status_code=head.status_code, reason=head.reason, headers=kept)


@contextmanager
def _blaming_upstream() -> Iterator[None]:
    try:
        yield
    except (OSError, h11.RemoteProtocolError) as error:
        raise UpstreamError from error
