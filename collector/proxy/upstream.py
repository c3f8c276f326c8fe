"""The one server that the proxy talks to."""

import asyncio
import ssl
from functools import partial
from urllib.parse import urlsplit

import h11

from prefixwatch.collector.proxy.connection import Connection
from prefixwatch.core.errors import SetupError

CONNECT_SECONDS = 10
# Below the 5 s after which common servers close an idle connection, which would race a request.
PLAIN_IDLE_SECONDS = 4
# Hosted APIs wait a minute or more, and a TLS handshake is worth saving.
TLS_IDLE_SECONDS = 50


class Upstream:
    def __init__(self, url: str) -> None:
        problem = SetupError(
            "The upstream should be a URL such as https://api.anthropic.com, with no user, "
            "password or query."
        )
        try:
            parts = urlsplit(url)
            self.host = parts.netloc.encode("ascii")
            self.path = parts.path.rstrip("/").encode("ascii")
            self._port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        except (ValueError, KeyError):
            raise problem from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise problem
        if "@" in parts.netloc or parts.query or " " in url:
            raise problem
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self._hostname = parts.hostname
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._idle: dict[Connection, asyncio.TimerHandle] = {}

    async def connect(self) -> Connection:
        """Raises OSError. There is no limit on connections, so no call waits for another."""
        while self._idle:
            connection, expiry = self._idle.popitem()
            expiry.cancel()
            if connection.quiet:
                return connection
            connection.abort()
        async with asyncio.timeout(CONNECT_SECONDS):
            _, connection = await asyncio.get_running_loop().create_connection(
                partial(Connection, h11.CLIENT),
                self._hostname,
                self._port,
                ssl=self._tls,
                happy_eyeballs_delay=0.25,
            )
        return connection

    def release(self, connection: Connection) -> None:
        """Closing an unfinished call is what tells the API to stop generating."""
        if connection.recycle():
            seconds = TLS_IDLE_SECONDS if self._tls else PLAIN_IDLE_SECONDS
            loop = asyncio.get_running_loop()
            self._idle[connection] = loop.call_later(seconds, self._expire, connection)
        else:
            connection.abort()

    def close(self) -> None:
        for connection in list(self._idle):
            self._expire(connection)

    def _expire(self, connection: Connection) -> None:
        self._idle.pop(connection).cancel()
        connection.abort()
