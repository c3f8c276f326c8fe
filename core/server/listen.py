"""Where a server listens."""

import ipaddress
import socket
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from prefixwatch.core.errors import SetupError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """From HOST:PORT. An empty host is loopback, and port 0 is any free one."""
        try:
            parts = urlsplit(f"//{text}")
            if parts.port is not None:
                return cls(parts.hostname or "127.0.0.1", parts.port)
        except ValueError:
            pass
        raise SetupError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:4318 or [::1]:4318.")

    def from_here(self) -> "Address":
        """Where a program on this machine reaches what listens on it."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(address: Address, token: str | None) -> socket.socket:
    """A listening socket. Connections wait in its backlog until a server takes it over."""
    if not token and not is_loopback(address.host):
        raise SetupError(
            f"Other machines can reach {address}. Set PREFIXWATCH_TOKEN to a secret that they "
            "must send, or listen on 127.0.0.1."
        )
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]  # the rest repeats the address
        raise SetupError(
            f"Cannot listen on {address}: {reason}. Choose another address with --listen."
        ) from error


def local_url(listener: socket.socket) -> str:
    return f"http://{Address(*listener.getsockname()[:2]).from_here()}"
