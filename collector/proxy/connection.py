"""One HTTP/1.1 connection, to a client or to the upstream.

It is h11 on a bare transport because web frameworks and HTTP clients add, merge and reorder
headers and normalise paths, and a proxy must not.
"""

import asyncio
import socket
from collections.abc import Callable
from typing import Any, cast

import h11

MAX_HEAD_BYTES = 128 * 1024
_READ_AHEAD_BYTES = 512 * 1024


class Connection(asyncio.Protocol):
    def __init__(self, role: Any) -> None:
        self.http = h11.Connection(role, MAX_HEAD_BYTES)
        self.on_open: Callable[[], object] = lambda: None
        self.on_close: Callable[[], object] = lambda: None
        """Called when the other end hangs up, whether or not anything is reading."""
        self._lost = self._reset = False
        self._unread = 0
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    async def receive(self) -> Any:
        """The next h11 event. Raises h11.RemoteProtocolError, also if a message is cut short."""
        while (event := self.received()) is h11.NEED_DATA:
            self._unread = 0
            self._transport.resume_reading()
            self._readable.clear()
            await self._readable.wait()
        return event

    def received(self) -> Any:
        """The next event if it has already arrived, else h11.NEED_DATA."""
        event = self.http.next_event()
        if event is h11.NEED_DATA and self._reset:
            raise h11.RemoteProtocolError("the connection was reset")
        return event

    def send(self, *events: Any) -> None:
        """In one write, and without waiting: see `drain`."""
        pieces = [self.http.send_with_data_passthrough(event) or () for event in events]
        if not self._transport.is_closing():
            self._transport.write(b"".join([piece for group in pieces for piece in group]))

    async def drain(self) -> None:
        await self._writable.wait()

    async def flush(self) -> None:
        """Until the system has all that was sent, which it delivers even if this process ends."""
        if self._transport.get_write_buffer_size():
            self._transport.set_write_buffer_limits(0)
            await self.drain()
            self._transport.set_write_buffer_limits()

    def recycle(self) -> bool:
        """Readies it for the next request, if both sides finished this one cleanly."""
        if self._lost or not self.http.our_state is self.http.their_state is h11.DONE:
            return False
        self.http.start_next_cycle()
        return True

    @property
    def quiet(self) -> bool:
        """Still open, with nothing waiting to be read."""
        return not self._lost and not self.http.trailing_data[0]

    def close(self) -> None:
        """What was sent is still delivered."""
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # A model may think for minutes in silence, so only TCP can tell that a peer has vanished.
        raw = transport.get_extra_info("socket")
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        # asyncio skips this on sockets accepted from `socket.create_server`.
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.on_open()

    def data_received(self, data: bytes) -> None:
        self.http.receive_data(data)
        self._unread += len(data)
        if self._unread > _READ_AHEAD_BYTES:
            self._transport.pause_reading()
        self._readable.set()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self._lost:
            self._lost = True
            # An orderly close ends a body that has no length. A reset must not.
            self._reset = exc is not None
            if not self._reset:
                self.http.receive_data(b"")
            self._readable.set()
            self._writable.set()
            self.on_close()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
