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

# Nearly all events are deltas, and EventSource's cost is by the event. So a run of them is joined
# to the data before it, kept apart by NULs, which JSON cannot hold. Other layouts stay as they are.
_NEXT_DELTA = b"\n\nevent: content_block_delta\ndata: "
_DELTA_RUN = re.compile(rb"\ndata: .*+(?:(?<!\r)%b.*+)+(?=\n\n)" % _NEXT_DELTA)


class _Finished(httpx2.Response):
    """Gives its text at once. Streaming it again would cost more than parsing it."""

    def __init__(self, body: bytes) -> None:
        super().__init__(200, headers=_SSE, stream=httpx2.ByteStream(body), request=_REQUEST)
        self._whole = body.decode(errors="replace")

    def iter_text(self, chunk_size: int | None = None) -> Iterator[str]:
        yield self._whole


def server_sent_events(body: bytes) -> list[Any]:
    body = _DELTA_RUN.sub(lambda run: run[0].replace(_NEXT_DELTA, b"\0"), body)
    events = httpx2.EventSource(_Finished(body), max_event_size=None)
    return parse_each("\0".join([event.data for event in events]).encode().split(b"\0"))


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
