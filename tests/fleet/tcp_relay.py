"""A TCP relay on loopback that can stall or cut the way to a server."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    """While `answering` is clear, the server gets what is sent, and the client hears nothing."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, host, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.port, self.cut = (host, port), self.server_address[1], False
        self.answering = threading.Event()
        self.answering.set()
        self.trigger = None
        """Bytes that, once a client has sent them, clear `answering`."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            back = threading.Thread(target=self._copy, args=[upstream, self.request], daemon=True)
            back.start()
            self._copy(self.request, upstream)
            back.join()

    def _copy(self, source, target):
        relay = self.server
        with suppress(OSError):
            while (data := source.recv(2**20)) and not relay.cut:
                if target is self.request:
                    relay.answering.wait()
                elif (trigger := relay.trigger) and trigger in data:
                    relay.trigger = None
                    relay.answering.clear()
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
