"""Opens kafka-python's clients, and makes up for faults that none of its settings cures."""

import logging
from collections.abc import Callable
from contextlib import suppress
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
from kafka.net.transport import KafkaTCPTransport


def open_client(kind: Callable[..., Any], **options: Any) -> Any:
    """Raises the reason why no broker could be reached, where the library raises a timeout."""
    networks = []

    def network(**config: Any) -> Any:
        networks.append(KafkaNetClient(**config))
        return networks[-1]

    _causes.best = None
    try:
        return kind(kafka_client=network, **options)
    except Exception as error:
        # Or each attempt during an outage would leave a thread and its sockets behind.
        for opened in networks:
            opened.close()
        if isinstance(error, KafkaTimeoutError) and (cause := _causes.best):
            raise (
                cause if isinstance(cause, KafkaError) else KafkaConnectionError(cause)
            ) from error
        raise


class _Causes(logging.Handler):
    """The library only logs a refused login or a bad certificate, several times a second."""

    best: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to"):
            for cause in record.args or ():
                if isinstance(cause, Exception) and _telling(cause) > _telling(self.best):
                    self.best = cause


def _telling(cause: Exception | None) -> int:
    """One fault shows in many ways: a broker may hang up, and the deadline cuts the last try."""
    if cause is None or isinstance(cause, KafkaTimeoutError):
        return 0
    if isinstance(cause, (SaslAuthenticationFailedError, UnsupportedSaslMechanismError)):
        return 3
    return 1 if isinstance(cause, RequestTimedOutError) or "disconnected" in str(cause) else 2


def _receive(transport: Any) -> Any:
    """The library reads 4 KiB at a time, and waits for the interpreter's lock after each read."""
    with suppress(OSError, AttributeError):  # a closed transport has no socket
        if data := transport._sock.recv(2**20):
            return data, None
    return _receive_or_fail(transport)


_receive_or_fail, KafkaTCPTransport._sock_recv = KafkaTCPTransport._sock_recv, _receive
_causes = _Causes(logging.WARNING)
logging.getLogger("kafka").addHandler(_causes)
logging.getLogger("kafka").propagate = False
