"""Where the environment says that spans go. Neither backend is given the other's credentials."""

import os
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol
from urllib.parse import SplitResult, unquote, urlsplit

from opentelemetry.util.re import parse_env_headers

from prefixwatch.core import settings
from prefixwatch.core.errors import SetupError
from prefixwatch.core.tokens import SENDING, read_token

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

DEFAULT_ENDPOINT = "http://127.0.0.1:4318"

_PATH = "/v1/traces"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Failure(NamedTuple):
    """Why an export was not taken whole."""

    problem: str
    """Safe to log."""
    kind: Literal["away", "busy", "bad_spans", "refused"]
    """`away` is no answer, and `busy` is an answer that asks for another attempt. `bad_spans`
    blames the size or content of the export, and `refused` would be said of any export.
    """
    retry_after: float = 0
    rejected: int | None = None
    """Set if the collector kept all but this many of the spans."""


class Connection(Protocol):
    def send(self, spans: Sequence["ReadableSpan"]) -> Failure | None:
        """One attempt, which blocks until the collector answers or the time is up."""

    def close(self) -> None: ...


class Destination:
    def __init__(self) -> None:
        own = settings.read("ENDPOINT") or ""
        exact = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()
        base = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip()
        self.is_otel = not own and bool(exact or base)
        """Whether OpenTelemetry's variables name it, so that its headers and certificates apply."""
        self.turned_off_by = "" if own else _turned_off_by()
        self.wants_grpc = self.is_otel and otel_setting("PROTOCOL") == "grpc"
        self.uses_grpc = self.wants_grpc and _is_installed("opentelemetry.exporter.otlp.proto.grpc")
        self.problem = ""
        """Why nothing can be sent with these settings."""

        try:
            url = _parse(own or exact or base or DEFAULT_ENDPOINT)
        except ValueError:
            url, self.problem = urlsplit(""), "it is not an http or https URL"
        if (own or not exact) and not self.uses_grpc:
            url = url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)
        login, _, host = url.netloc.rpartition("@")
        self.url = url._replace(netloc=host)
        self.name = self.url._replace(query="").geturl() if host else "the endpoint"
        """Safe to log."""

        self.authorization = f"Basic {b64encode(unquote(login).encode()).decode()}" if login else ""
        if self.is_otel:
            headers = parse_env_headers(otel_setting("HEADERS"), liberal=True)
            self.authorization = headers.get("authorization", self.authorization)
        else:
            try:
                if token := read_token(SENDING):
                    self.authorization = f"Bearer {token}"
            except SetupError as error:
                self.problem = str(error).rstrip(".")

    @property
    def is_loopback(self) -> bool:
        return self.url.hostname in _LOOPBACK

    def connector(self) -> Callable[[], Connection]:
        """Imports the exporter, which is slow and loads urllib3.

        If urllib3 is loaded before gevent patches `ssl`, the application's HTTPS requests fail.
        """
        if self.uses_grpc:
            from prefixwatch.collector.export.over_grpc import GrpcConnection

            return GrpcConnection
        from prefixwatch.collector.export.over_http import HttpConnection

        return partial(HttpConnection, self)


def otel_setting(name: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return (os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general).strip()


def _turned_off_by() -> str:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return "OTEL_SDK_DISABLED"
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    return "OTEL_TRACES_EXPORTER" if exporters == "none" else ""


def _parse(address: str) -> SplitResult:
    url = urlsplit(address if "://" in address else f"http://{address}")
    if not url.hostname or url.port == 0 or url.scheme not in ("http", "https"):
        raise ValueError(address)
    return url


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
