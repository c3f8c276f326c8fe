"""The official OTLP/HTTP exporter, with a session that says why an export failed."""

import os
import random
import socket
import ssl
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from prefixwatch.collector.export.destination import Destination, Failure, otel_setting
from prefixwatch.collector.export.one_export import Interrupt, export_once

CONNECT_SECONDS = 3
ANSWER_SECONDS = 10

_GRPC_PORT = 4317
_DESCRIBE_THE_BODY = ("content-type", "content-encoding", "user-agent")
_UNENCODABLE = Failure("the exporter cannot encode it", "bad_spans")

# At each export, the exporter draws a backoff from `random`, which would shift the sequence of an
# application that has seeded it. Which module does so depends on the release.
for _name in (OTLPSpanExporter.__module__, "opentelemetry.exporter.otlp.common.http"):
    if getattr(_module := sys.modules.get(_name), "random", None) is random:
        vars(_module)["random"] = random.SystemRandom()


class HttpConnection:
    def __init__(self, destination: Destination) -> None:
        self._problem = destination.problem
        self._session = _Session(destination)
        known = {compression.value: compression for compression in Compression}
        self._exporter = OTLPSpanExporter(
            destination.url.geturl(),
            timeout=None if destination.is_otel else ANSWER_SECONDS,
            compression=known.get(otel_setting("COMPRESSION").lower(), Compression.NoCompression),
            session=self._session,
        )

    def send(self, spans: Sequence[ReadableSpan]) -> Failure | None:
        if self._problem:
            return Failure(self._problem, "refused")
        return export_once(self._exporter, spans, _UNENCODABLE)

    def close(self) -> None:
        self._session.close()


class _Session(requests.Session):
    def __init__(self, destination: Destination) -> None:
        super().__init__()
        self._destination = destination
        # Otherwise a .netrc file would replace the token, and loopback would go through a proxy.
        self.trust_env = False
        if not destination.is_loopback:
            self.proxies = requests.utils.get_environ_proxies(destination.url.geturl())
        self._authorities = _authorities()

    def request(self, method: Any, url: Any, **options: Any) -> requests.Response:  # type: ignore[override]
        # Releases of the exporter differ in which of these they set on the session.
        headers = requests.structures.CaseInsensitiveDict(self.headers)
        headers.update(options.get("headers") or {})
        verify, certificate = options.get("verify", self.verify), options.get("cert", self.cert)
        if not self._destination.is_otel:
            # The exporter has read the headers and certificates that are meant for another backend.
            headers = type(headers)({x: headers[x] for x in _DESCRIBE_THE_BODY if x in headers})
            verify, certificate, self.cert = True, None, None
        if self._destination.authorization:
            headers["authorization"] = self._destination.authorization
        try:
            response = self.send(
                requests.Request(method, url, headers, data=options["data"]).prepare(),
                timeout=(CONNECT_SECONDS, options["timeout"]),
                verify=self._authorities if verify is True else verify,
                cert=certificate,
                allow_redirects=False,
            )
        except (OSError, ValueError) as error:
            raise Interrupt(Failure(self._explain(error), "away")) from None
        if failure := _judge(response, self._destination):
            raise Interrupt(failure)
        return response

    def _explain(self, error: BaseException) -> str:
        """The error's own message may hold the URL's query or a header."""
        if self._destination.wants_grpc:
            return "gRPC needs the package opentelemetry-exporter-otlp-proto-grpc"
        if self._destination.url.port == _GRPC_PORT:
            return "it seems to be a gRPC endpoint, and this is OTLP/HTTP (port 4318)"
        cause = error
        while earlier := cause.__cause__ or cause.__context__:
            cause = earlier
        if isinstance(cause, socket.gaierror):
            return "its host name is unknown"
        if isinstance(cause, ConnectionRefusedError):
            return "nothing is listening there"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message})"
        if isinstance(error, requests.Timeout):
            return "it did not answer in time"
        return f"the request failed with {type(cause).__name__}"


def _judge(response: requests.Response, destination: Destination) -> Failure | None:
    status = response.status_code
    problem = f"it answered {status}"
    if status < 300:
        with suppress(DecodeError):
            partial = ExportTraceServiceResponse.FromString(response.content).partial_success
            if partial.rejected_spans > 0:
                return Failure("it rejected them", "refused", rejected=partial.rejected_spans)
        return None
    if status in (400, 413):
        return Failure(problem, "bad_spans")
    if status in (408, 429) or status >= 500:
        with suppress(InvalidHeader, KeyError):
            seconds = Retry().parse_retry_after(response.headers["retry-after"])
            return Failure(problem, "busy", retry_after=seconds)
        return Failure(problem, "busy")
    if status in (401, 403) and destination.is_otel:
        problem += "; for prefixwatch, set both PREFIXWATCH_ENDPOINT and PREFIXWATCH_TOKEN"
    elif status in (401, 403):
        problem += ", so PREFIXWATCH_TOKEN is " + (
            "not the server's" if destination.authorization else "needed"
        )
    return Failure(problem, "refused")


def _authorities() -> str | bool:
    """The machine's, which include any private one. `requests` would trust only its own list."""
    system = ssl.get_default_verify_paths()
    if system.capath and "SSL_CERT_DIR" in os.environ and "SSL_CERT_FILE" not in os.environ:
        return system.capath
    return os.environ.get("REQUESTS_CA_BUNDLE") or system.cafile or True
