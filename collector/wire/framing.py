"""Cuts a finished stream into its events. One that was cut short is left out."""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx2

from prefixwatch.collector.wire.values import Object, as_object, as_text, parse

_SSE = {"content-type": "text/event-stream"}
_REQUEST = httpx2.Request("POST", "/")  # EventSource wants one, for its error messages
_PIECE_BYTES = 4096  # botocore copies what is left of its buffer after every event


def server_sent_events(body: bytes) -> list[Any]:
    response = httpx2.Response(200, headers=_SSE, content=body, request=_REQUEST)
    events = httpx2.EventSource(response, max_event_size=None)
    return [parse(event.data.encode()) for event in events]


def aws_events(body: bytes) -> Iterator[tuple[str, Object]]:
    """The name and payload of each event. An exception becomes a Messages `error` event."""
    from botocore.eventstream import EventStreamBuffer, ParserError  # slow, and only for Bedrock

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
