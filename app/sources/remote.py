"""A running `serve`, as a command sees it.

It uses http.client, since importing urllib3 takes longer than the server does to answer.
"""

import http.client
import json
from base64 import b64encode
from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.listen import is_loopback
from prefixwatch.core.tokens import ADMIN, SENDING

CONNECT_SECONDS, ANSWER_SECONDS = 5, 120


class Denied(SetupError):
    """The server refused the token, or the lack of one."""


class Remote:
    def __init__(self, url: str, token: str | None = None, admin_token: str | None = None) -> None:
        """Takes what PREFIXWATCH_ENDPOINT does: the scheme is optional, and so is /v1/traces."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise SetupError("The server's URL should be like http://127.0.0.1:4318.")
        login, _, self._address = parts.netloc.rpartition("@")
        self._tls = parts.scheme == "https"
        self._root = parts.path.rstrip("/").removesuffix("/v1/traces")
        self.url = f"{parts.scheme}://{self._address}{self._root}"
        """Safe to show."""
        self.is_local = is_loopback(parts.hostname or "")
        basic = b"Basic " + b64encode(unquote(login).encode()) if login else None
        sending, admin = (f"Bearer {t}".encode() if t else None for t in (token, admin_token))
        # The server refuses the sending token here, in words that say which one to set.
        self.headers = _authorization(admin or basic or sending)
        self.sending_headers = _authorization(sending or admin or basic)

    def call(self, method: str, path: str, parameters: Mapping[str, str]) -> Any:
        query = {name: value for name, value in parameters.items() if f"{{{name}}}" not in path}
        path = path.format_map({name: quote(value, safe="") for name, value in parameters.items()})
        status, body = self.send(method, f"{path}?{urlencode(query)}", self.headers)
        answer = _json_object(body)
        if status != 200 or not answer:
            raise SetupError(
                answer["error"]
                if isinstance(answer.get("error"), str)
                else f"{self.url} answered {status}. Is it `prefixwatch serve` or `process`?"
            )
        return answer

    def is_serving(self) -> bool:
        """Whether a `serve` or `process` answers. It may be anything, so it is sent no token."""
        try:
            return "lag_seconds" in _json_object(self.send("GET", "/healthz", {})[1])
        except SetupError:
            return False

    def send(
        self, method: str, path: str, headers: Mapping[str, bytes], body: bytes | None = None
    ) -> tuple[int, bytes]:
        """Raises SetupError if there is no answer, and Denied if the token is refused."""
        kind = http.client.HTTPSConnection if self._tls else http.client.HTTPConnection
        try:
            with closing(kind(self._address, timeout=CONNECT_SECONDS)) as connection:
                connection.connect()
                connection.sock.settimeout(ANSWER_SECONDS)
                connection.request(method, self._root + path, body, headers)
                response = connection.getresponse()
                status, answer = response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            raise SetupError(
                f"No `prefixwatch serve` answers at {self.url}: {reason}. Start one, or name "
                "another source with --server, --data or --clickhouse."
            ) from error
        except ValueError:
            raise SetupError("The URL or the token has a character that HTTP forbids.") from None
        if status in (401, 403):
            needed = SENDING if method == "POST" and path.endswith("/v1/traces") else ADMIN
            raise Denied(
                f"The server at {self.url} refuses the login. "
                f"Set {needed} to the same secret there and here."
            )
        return status, answer


def _authorization(value: bytes | None) -> dict[str, bytes]:
    return {"Authorization": value} if value else {}


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        value = json.loads(body)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
