"""The proxy in this process or as a command, and an upstream that a test scripts byte by byte."""

import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import h11

from prefixwatch.collector.proxy.server import proxying
from prefixwatch.collector.proxy.upstream import Upstream
from prefixwatch.core.server.listen import Address, listen, local_url
from tests.support.server import serve_process


@contextmanager
def proxy_to(upstream, observer=lambda call: None, **options):
    """Gives the proxy's URL. After the block, `observer` has had every call."""
    with listen(Address("127.0.0.1", 0), None) as listener:
        url = local_url(listener)
        with proxying(listener, Upstream(upstream), [observer], **options):
            yield url


def proxy_process(log, upstream, *arguments, **popen):
    return serve_process(log, "--upstream", upstream, *arguments, name="proxy", **popen)


def export_process(proxy):
    """The id of the proxy's only child."""
    return int(subprocess.check_output(["pgrep", "-P", str(proxy.pid)]))


def connect(url):
    address = urlsplit(url)
    return socket.create_connection((address.hostname, address.port), timeout=30)


def read_until(connection, ending):
    data = b""
    while not data.endswith(ending) and (more := connection.recv(1 << 16)):
        data += more
    return data


class RawUpstream:
    """Reads each request whole, keeps its bytes, and calls `answer(socket)` or sends `answer`."""

    def __init__(self, answer, tls=None):
        self.answer, self.requests, self.connections = answer, [], 0
        self._tls = tls
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                self.connections += 1
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError, h11.ProtocolError):
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            with connection:
                while request := self._read(connection):
                    self.requests.append(request)
                    if callable(self.answer):
                        self.answer(connection)
                    else:
                        connection.sendall(self.answer)

    def _read(self, connection):
        parser, raw = h11.Connection(h11.SERVER, 1 << 20), bytearray()
        while not isinstance(event := parser.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
            if event is h11.NEED_DATA:
                parser.receive_data(data := connection.recv(1 << 20))
                raw += data
        return bytes(raw)
