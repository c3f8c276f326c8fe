"""Where spans go, and one attempt at getting them there."""

import os
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from opentelemetry.util.re import parse_env_headers
from urllib3.util import parse_url

DEFAULT_ENDPOINT = "http://127.0.0.1:4318"

_PATH = "/v1/traces"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_TIMEOUT = urllib3.Timeout(connect=3, read=10)
_RETRYABLE = (429, 502, 503, 504)
_GRPC_PORT = 4317


class ExportError(Exception):
    def __init__(self, problem: str, *, retry: bool) -> None:
        super().__init__(problem)
        self.retry = retry


class Destination:
    """Read from the environment. Neither backend is given the other's credentials."""

    def __init__(self) -> None:
        own = os.environ.get("PREFIXWATCH_ENDPOINT", "").strip()
        base = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip()
        exact = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()
        self._headers = {"content-type": "application/x-protobuf"}
        self._tls: dict[str, str] = {}
        self._grpc = False
        self._pool: urllib3.PoolManager | None = None

        address = own or exact or base or DEFAULT_ENDPOINT
        try:
            url = parse_url(address if "://" in address else f"http://{address}")
        except ValueError:
            url = parse_url("")
        if own or not exact:
            url = url._replace(path=(url.path or "").rstrip("/").removesuffix(_PATH) + _PATH)
        if url.auth:
            self._headers |= urllib3.make_headers(basic_auth=unquote(url.auth))
        self._url = url._replace(auth=None)
        self.name = self._url._replace(query=None).url if url.host else "the endpoint"
        """Safe to log."""

        if own:
            if token := os.environ.get("PREFIXWATCH_TOKEN", "").strip():
                self._headers["authorization"] = f"Bearer {token}"
        elif exact or base:
            self._headers |= parse_env_headers(_otel("HEADERS"), liberal=True)
            self._grpc = _otel("PROTOCOL") == "grpc"
            files = {
                "ca_certs": _otel("CERTIFICATE"),
                "cert_file": _otel("CLIENT_CERTIFICATE"),
                "key_file": _otel("CLIENT_KEY"),
            }
            self._tls = {name: path for name, path in files.items() if path}

    def post(self, body: bytes) -> bytes:
        """Blocks until the collector answers, and returns its answer. Raises ExportError."""
        if not self._url.host or self._url.scheme not in ("http", "https"):
            raise ExportError("it is not an http or https URL", retry=False)
        try:
            self._pool = self._pool or self._connect()
            response = self._pool.urlopen(
                "POST",
                self._url.url,
                body=body,
                headers=self._headers,
                timeout=_TIMEOUT,
                retries=False,
                redirect=False,
            )
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise ExportError(self._explain(error), retry=True) from error
        if response.status >= 300:
            problem = f"it answered {response.status}"
            if response.status in (401, 403):
                problem += "; for prefixwatch, set both PREFIXWATCH_ENDPOINT and PREFIXWATCH_TOKEN"
            raise ExportError(problem, retry=response.status in _RETRYABLE)
        return response.data

    def forget_connections(self) -> None:
        """After a fork they are the parent's."""
        self._pool = None

    def _connect(self) -> urllib3.PoolManager:
        host = self._url.host or ""
        proxy = getproxies().get(self._url.scheme or "")
        if not proxy or host in _LOOPBACK or proxy_bypass(host):
            return urllib3.PoolManager(1, None, **self._tls)
        login = parse_url(proxy).auth
        headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
        return urllib3.ProxyManager(proxy, 1, None, headers, **self._tls)  # type: ignore[arg-type]

    def _explain(self, error: Exception) -> str:
        """The error's own message may hold the URL's query or a header."""
        if self._grpc or self._url.port == _GRPC_PORT:
            return "it seems to be a gRPC endpoint, and prefixwatch sends OTLP/HTTP (port 4318)"
        if isinstance(error, urllib3.exceptions.NameResolutionError):
            return "its host name is unknown"
        if isinstance(error, urllib3.exceptions.NewConnectionError):
            return "nothing is listening there"
        if isinstance(error, urllib3.exceptions.ProtocolError):
            return "it hung up or does not speak HTTP/1.1, as with a gRPC endpoint"
        return f"the request failed with {type(error).__name__}"


def _otel(name: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general
