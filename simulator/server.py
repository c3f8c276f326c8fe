"""The simulator behind a socket."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .response import Response

Handle = Callable[[str, Mapping[str, str], bytes], Response]

MAX_BODY_BYTES = 32 * 1024 * 1024


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    respond: Handle


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Buffered, so that headers and body leave in one packet.
    wbufsize = -1
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def finish(self) -> None:
        with suppress(ConnectionError):
            super().finish()

    def handle_expect_100(self) -> bool:
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet: a line for each request would bury a test's own output."""

    def do_POST(self) -> None:
        try:
            body = self._read_body()
        except OverflowError:
            return self.send_error(413, f"A request may have {MAX_BODY_BYTES} bytes at most")
        except ValueError:
            return self.send_error(400, "The body's length is not a number")
        headers = {name: ",".join(self.headers.get_all(name, [])) for name in self.headers}
        response = self.server.respond(self.path, headers, body)
        if response.latency:
            time.sleep(response.latency)
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if response.streamed:
            return self._stream(response)
        self.send_header("content-length", str(len(response.body)))
        self.end_headers()
        self.wfile.write(response.body)
        return None

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self._read(int(self.headers.get("content-length", 0)), MAX_BODY_BYTES)
        body = bytearray()
        while size := int(self.rfile.readline(100).partition(b";")[0], 16):
            body += self._read(size, MAX_BODY_BYTES - len(body))
            self.rfile.readline(2)
        self.rfile.readline(2)
        return bytes(body)

    def _read(self, size: int, room: int) -> bytes:
        if not 0 <= size <= room:
            raise OverflowError
        return self.rfile.read(size)

    def _stream(self, response: Response) -> None:
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in response.body.split(b"\n\n")[:-1]:
            self.wfile.write(b"%x\r\n%b\n\n\r\n" % (len(event) + 2, event))
            if response.pace:
                self.wfile.flush()
                time.sleep(response.pace)
        self.wfile.write(b"0\r\n\r\n")


@contextmanager
def serve(respond: Handle, host: str, port: int) -> Iterator[str]:
    with _Server((host, port), _Handler) as server:
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
