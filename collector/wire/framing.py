"""Cuts a finished stream into its events. One that was cut short is left out."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prefixwatch.collector.wire.values import (
    UNREADABLE,
    Object,
    as_object,
    as_text,
    decode_all,
    parse,
)

_DATA = re.compile(rb"\ndata:(.*)")
_PIECE_BYTES = 4096  # botocore copies what is left of its buffer after every event


def server_sent_events(body: bytes) -> list[Any]:
    """The JSON in each event's `data`, which also names the event.

    SSE libraries work a line at a time, which costs ten times as much as parsing the JSON.
    """
    if b"\r" in body:
        body = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    finished, _, _ = body.rpartition(b"\n\n")
    try:
        return decode_all(_data(finished))
    except UNREADABLE:
        return [parse(_data(event)) for event in finished.split(b"\n\n")]


def _data(events: bytes) -> bytes:
    return b"\n".join(_DATA.findall(b"\n" + events))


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
