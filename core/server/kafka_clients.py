"""Opens kafka-python's clients so that a failure to connect says why.

The library retries a refused login or a bad certificate until its deadline, and then raises a bare
timeout. Each client here gets a connection manager that keeps the reason, through the library's
`kafka_client` setting. Other clients in the process are not affected.
"""

import socket
import ssl
from collections.abc import Callable
from functools import partial
from typing import Any

from kafka.errors import (
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    RequestTimedOutError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

REFUSALS = (SaslAuthenticationFailedError, UnsupportedSaslMechanismError)
_READ_BYTES = 2**20


def open_client(kind: Callable[..., Any], **options: Any) -> Any:
    """Raises the reason why no broker could be reached, where the library raises a timeout."""
    opened: list[tuple[Any, _Connections]] = []

    def network(**config: Any) -> Any:
        selector = NetworkSelector(**config)
        connections = _Connections(selector, **config)
        opened.append((KafkaNetClient(selector, connections), connections))
        return opened[-1][0]

    try:
        return kind(kafka_client=network, **options)
    except Exception as error:
        for client, connections in opened:
            # Otherwise each attempt during an outage would leave a thread and its sockets behind.
            client.close()
            if isinstance(error, KafkaTimeoutError) and (cause := connections.cause):
                raise (
                    cause if isinstance(cause, KafkaError) else KafkaConnectionError(cause)
                ) from error
        raise


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    cause: Exception | None = None
    """The failure to connect that says the most."""

    def get_connection(self, node_id: object, **options: Any) -> Any:
        if isinstance(self.cause, REFUSALS) and not self.bootstrapped:
            # Trying the same login again would only risk having the account locked.
            raise self.cause
        is_new = node_id not in self._conns
        connection = super().get_connection(node_id, **options)
        if is_new:
            connection.init_future.add_errback(self._remember)
        return connection

    def _remember(self, cause: Exception) -> None:
        if _weight(cause) > _weight(self.cause):
            self.cause = cause

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(_receive, transport._sock)
        return transport


def _weight(cause: Exception | None) -> int:
    """One fault shows in several ways, since the deadline cuts the last attempt short."""
    if cause is None or isinstance(cause, KafkaTimeoutError):
        return 0
    if isinstance(cause, REFUSALS):
        return 3
    return 1 if isinstance(cause, RequestTimedOutError) or "disconnected" in str(cause) else 2


def _receive(connection: socket.socket) -> tuple[bytes, KafkaError | None]:
    """Reads once, so that a broker's last answer is handled before its hanging up is.

    The library reads until the socket is empty, and discards what it got if the socket then turns
    out to be closed. A broker closes it right after it refuses a login.
    """
    try:
        data = connection.recv(_READ_BYTES)
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"", None
    except OSError as error:
        return b"", KafkaConnectionError(error)
    return data, None if data else KafkaConnectionError("socket disconnected")
