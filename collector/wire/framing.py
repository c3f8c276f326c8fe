"""Cuts a finished stream into its events. One that was cut short is left out."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx2

from prefixwatch.collector.wire.values import Object, as_object, as_text, parse, parse_each

_SSE = httpx2.Headers({"content-type": "text/event-stream"})
_REQUEST = httpx2.Request("POST", "/")  # EventSource wants one, for its error messages
_PIECE_BYTES = 4096  # botocore copies what is left of its buffer after every event.

_NEXT_OF_A_BLOCK = re.compile(rb"\n\nevent: content_block_(?:delta|start|stop)\ndata: ")


class _Finished(httpx2.Response):
    """Gives its text at once. Streaming it again would cost more than parsing it."""

    def __init__(self, body: bytes) -> None:
        super().__init__(200, headers=_SSE, stream=httpx2.ByteStream(body), request=_REQUEST)
        self._whole = body.decode(errors="replace")

    def iter_text(self, chunk_size: int | None = None) -> Iterator[str]:
        yield self._whole


def server_sent_events(body: bytes) -> list[Any]:
    # EventSource's cost is by the event, and nearly all events are those of content blocks. So the
    # data of each of these is joined to the line before it with a NUL, which JSON cannot hold.
    joined, joins = _NEXT_OF_A_BLOCK.subn(b"\0", body)
    events = _data_of_each(joined)
    pieces = _split(events)
    if len(pieces) != len(events) + joins:
        # One was joined to a line that is not data, or to an event that the stream's end cut off.
        pieces = _split(_data_of_each(body))
    return parse_each(pieces)


def _data_of_each(body: bytes) -> list[str]:
    return [event.data for event in httpx2.EventSource(_Finished(body), max_event_size=None)]


def _split(events: list[str]) -> list[bytes]:
    return "\0".join(events).encode().split(b"\0") if events else []


def aws_events(body: bytes) -> Iterator[tuple[str, Object]]:
    """The name and payload of each event. An exception becomes a Messages `error` event."""
    # Every client that streams from Bedrock has botocore, so the plain install need not bring it.
    from botocore.eventstream import EventStreamBuffer, ParserError

    buffer = EventStreamBuffer()
    with suppress(ParserError):
        for start in range(0, len(body), _PIECE_BYTES):
            buffer.add_data(body[start : start + _PIECE_BYTES])
            for event in buffer:
                payload = as_object(parse(event.payload))
                if exception := event.headers.get(":exception-type"):
                    yield "error", {"type": "error", "error": {**payload, "type": exception}}
                else:
                    yield as_text(event.headers.get(":event-type")), payload


def invoke_events(body: bytes) -> Iterator[Any]:
    """The Messages events that Bedrock's InvokeModel wraps in an AWS event stream."""
    for name, payload in aws_events(body):
        try:
            yield parse(b64decode(as_text(payload.get("bytes")))) if name == "chunk" else payload
        except ValueError:
            continue
