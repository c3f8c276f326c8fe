"""Cuts a finished stream into its events. One that was cut short is left out.

The whole body is at hand, so one pass in compiled code replaces an incremental parser, which
would cost more than all the rest of a span.
"""

import re
import struct
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from prefixwatch.collector.wire.values import (
    UNREADABLE,
    Object,
    as_object,
    as_text,
    decode,
    parse,
)

_DATA = re.compile(rb"\ndata:(.*)")
_BLANK_LINE = re.compile(rb"\n\r?\n")

_PRELUDE = struct.Struct(">II4x")
_CHECKSUM_BYTES = 4
_EVENT_NAME = re.compile(rb":(event|exception)-type\x07\x00(.)", re.DOTALL)


def server_sent_events(body: bytes) -> list[Any]:
    try:
        events: list[Any] = decode(b"[%b]" % b",".join(_DATA.findall(b"\n" + body)))
    except UNREADABLE:
        frames = _BLANK_LINE.split(body)
        events = [parse(b"\n".join(_DATA.findall(b"\n" + frame))) for frame in frames]
    return events


def aws_events(body: bytes) -> Iterator[tuple[str, Object]]:
    """The name and payload of each event. An exception becomes a Messages `error` event."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        length, header_length = _PRELUDE.unpack_from(body, start)
        payload_start, end = start + _PRELUDE.size + header_length, start + length
        if not payload_start < end <= len(body):
            return
        if header := _EVENT_NAME.search(body, start, payload_start):
            name = body[header.end() : header.end() + ord(header[2])].decode(errors="replace")
            payload = as_object(parse(body[payload_start : end - _CHECKSUM_BYTES]))
            if header[1] == b"exception":
                name, payload = "error", {"type": "error", "error": {**payload, "type": name}}
            yield name, payload
        start = end


def invoke_events(body: bytes) -> Iterator[Any]:
    """The Messages events that Bedrock's InvokeModel wraps in an AWS event stream."""
    for name, payload in aws_events(body):
        try:
            yield parse(b64decode(as_text(payload.get("bytes")))) if name == "chunk" else payload
        except ValueError:
            continue
