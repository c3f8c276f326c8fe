"""A stand-in OTLP collector that keeps what it is sent, and the hook pointed at it."""

import gzip
import os
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import prefixwatch
from prefixwatch.core.exchange import Exchange

_DECODERS = {None: bytes, "gzip": gzip.decompress, "deflate": zlib.decompress}


def attributes_of(message):
    def plain(value):
        if value.WhichOneof("value") == "array_value":
            return [plain(item) for item in value.array_value.values]
        return getattr(value, value.WhichOneof("value"))

    return {pair.key: plain(pair.value) for pair in message.attributes}


class SpanCatcher(ThreadingHTTPServer):
    """Set `status`, `answer` and `headers` to make it refuse. `status` may judge the body."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.status, self.answer, self.headers = 200, b"", {}
        self.attempts = []  # the time and size of every export
        self.posts = []  # path, headers and body of each accepted export
        self.arrived = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def resource_spans(self):
        requests = [ExportTraceServiceRequest.FromString(body) for _, _, body in self.posts]
        return [group for request in requests for group in request.resource_spans]

    @property
    def spans(self):
        return [span for group in self.resource_spans for span in group.scope_spans[0].spans]

    def exchanges(self):
        """Flushes the hook first."""
        assert prefixwatch.flush()
        return [msgspec.convert(attributes_of(span), Exchange) for span in self.spans]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.attempts.append((time.monotonic(), len(body)))
        body = _DECODERS[self.headers["content-encoding"]](body)
        status = self.server.status
        status = status(body) if callable(status) else status
        if status == 200:
            self.server.posts.append((self.path, self.headers, body))
            self.server.arrived.set()
        self.send_response(status)
        for header in self.server.headers.items():
            self.send_header(*header)
        self.send_header("content-length", str(len(self.server.answer)))
        self.end_headers()
        self.wfile.write(self.server.answer)

    def log_message(self, *args):
        pass


@pytest.fixture
def span_catcher(monkeypatch, tmp_path):
    """The environment points at it, but the hook is not yet on."""
    for name in [name for name in os.environ if name.startswith(("OTEL_", "PREFIXWATCH_"))]:
        monkeypatch.delenv(name)
    with SpanCatcher() as catcher:
        monkeypatch.setenv("PREFIXWATCH_ENDPOINT", catcher.url)
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield catcher
        prefixwatch.uninstrument()
        catcher.shutdown()


@pytest.fixture
def hooked(span_catcher):
    """The hook is on, and exports to the catcher that this returns."""
    prefixwatch.instrument()
    return span_catcher
