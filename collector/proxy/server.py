"""Accepts clients, decides who may pass, and answers for an upstream that cannot."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

import h11
import msgspec

from prefixwatch.collector.call import Call
from prefixwatch.collector.log import contained, log
from prefixwatch.collector.proxy.connection import Connection
from prefixwatch.collector.proxy.recorder import Recorder
from prefixwatch.collector.proxy.relay import CLIENT_IDLE_SECONDS, Relay, Setup
from prefixwatch.collector.proxy.transfer import UpstreamError
from prefixwatch.collector.proxy.upstream import Upstream
from prefixwatch.collector.rewrite.recovery import Recovery
from prefixwatch.core.server.access import is_token
from prefixwatch.core.server.service import DRAIN_SECONDS

# Closing on a client that is still sending would reset the connection, and lose our answer.
_LINGER_SECONDS = 5
_ERROR_TYPES = {401: "authentication_error", 502: "api_error"}


@contextmanager
def proxying(
    listener: socket.socket,
    upstream: Upstream,
    observers: Sequence[Callable[[Call], None]],
    *,
    token: str | None = None,
    add_beta: bool = False,
    recovery: Recovery | None = None,
    behind_gateway: bool = False,
) -> Iterator[None]:
    """Serves from a thread of its own. On leaving, calls under way finish and are recorded."""
    recorder = Recorder(observers, behind_gateway)
    server = _Server(Setup(upstream, recorder, add_beta, recovery), token)
    loop = asyncio.new_event_loop()
    with ThreadPoolExecutor(1, "prefixwatch-proxy") as thread:
        running = thread.submit(loop.run_until_complete, server.run(listener))
        try:
            yield
        finally:
            loop.call_soon_threadsafe(server.stopping.set)
            running.result()
            recorder.close()
            loop.close()


class _Server:
    def __init__(self, setup: Setup, token: str | None) -> None:
        self.stopping = asyncio.Event()
        self._setup = setup
        self._token = token
        self._clients: set[asyncio.Task[None]] = set()
        self._idle: set[Connection] = set()

    async def run(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        server = await loop.create_server(self._accept, sock=listener, backlog=1024)
        await self.stopping.wait()
        server.close()
        for client in list(self._idle):
            client.close()
        if self._clients:
            await asyncio.wait(self._clients, timeout=DRAIN_SECONDS)
        for task in self._clients:
            task.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)
        self._setup.upstream.close()
        await loop.shutdown_default_executor()

    def _accept(self) -> Connection:
        client = Connection(h11.SERVER)

        def start() -> None:
            task = asyncio.create_task(self._serve(client))
            self._clients.add(task)
            task.add_done_callback(self._clients.discard)
            client.on_close = task.cancel

        client.on_open = start
        return client

    async def _serve(self, client: Connection) -> None:
        try:
            with contained, suppress(TimeoutError):
                while not self.stopping.is_set():
                    await self._answer(client)
                    await _discard_request(client)
                    await client.flush()
                    if not client.recycle():
                        break
        finally:
            client.close()

    async def _answer(self, client: Connection) -> None:
        try:
            if type(request := await self._next_request(client)) is not h11.Request:
                return
            if (request.method, request.target) == (b"GET", b"/healthz"):
                _respond(client, 200, {"status": "ok"})
            elif refusal := self._refusal(request):
                _fail(client, *refusal, head_only=request.method == b"HEAD")
            else:
                await Relay(self._setup, client, request).run()
        except h11.RemoteProtocolError as error:
            # Its message may quote a header.
            _fail(client, error.error_status_hint, "this is not a valid HTTP/1.1 request.")
        except UpstreamError as error:
            problem = f"{self._setup.upstream.origin} {_explain(error.__cause__)}."
            log.warning("The upstream %s", problem)
            _fail(client, 502, problem, head_only=request.method == b"HEAD")

    async def _next_request(self, client: Connection) -> Any:
        self._idle.add(client)
        try:
            async with asyncio.timeout(CLIENT_IDLE_SECONDS):
                return await client.receive()
        finally:
            self._idle.discard(client)

    def _refusal(self, request: h11.Request) -> tuple[int, str] | None:
        fields = dict(request.headers)
        offered = fields.get(b"x-prefixwatch-token", b"").decode(errors="surrogateescape")
        if self._token and not is_token(offered, self._token):
            return 401, "send PREFIXWATCH_TOKEN in the X-Prefixwatch-Token header."
        if request.method == b"CONNECT":
            return 405, "it opens no tunnels. Use it as the base URL, not as HTTPS_PROXY."
        if b"content-length" in fields and b"transfer-encoding" in fields:
            return 400, "a request cannot have both Content-Length and Transfer-Encoding."
        return None


async def _discard_request(client: Connection) -> None:
    """What is left of one that was answered early."""
    if client.http.their_state is h11.SEND_BODY:
        with suppress(h11.RemoteProtocolError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while type(await client.receive()) is h11.Data:
                    pass


def _fail(client: Connection, status: int, problem: str, head_only: bool = False) -> None:
    """In the API's shape, so that SDKs show the message. A response under way is just cut off."""
    if client.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
        kind = _ERROR_TYPES.get(status, "invalid_request_error")
        error = {"type": kind, "message": f"prefixwatch proxy: {problem}"}
        _respond(client, status, None if head_only else {"type": "error", "error": error})


def _respond(client: Connection, status: int, answer: object) -> None:
    body = msgspec.json.encode(answer) if answer else b""
    fields = [("content-type", "application/json"), ("content-length", str(len(body)))]
    head = h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=fields)
    client.send(head, h11.Data(body), h11.EndOfMessage())


def _explain(error: BaseException | None) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted ({error.verify_message})"
    if isinstance(error, TimeoutError):
        return "did not accept a connection in time"
    if isinstance(error, OSError):
        return f"cannot be reached ({error})"
    return "hung up, or did not answer in HTTP/1.1"
