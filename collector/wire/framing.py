"""Cuts a finished stream into its events. One that was cut short is left out."""

import re
import struct
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from zlib import crc32

import httpx2

from prefixwatch.collector.wire.values import Object, as_object, as_text, parse, parse_each

_SSE = httpx2.Headers({"content-type": "text/event-stream"})
_REQUEST = httpx2.Request("POST", "/")  # EventSource wants one, for its error messages

# A message of an AWS event stream begins with its size, that of its headers, and their checksum.
_PRELUDE = struct.Struct(">II4x")
# The size of a header's value, by its type. Bytes and strings give their own.
_AWS_VALUE_BYTES = (0, 0, 1, 2, 4, 8, None, None, 8, 16)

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
    for headers, data in _aws_messages(body):
        payload = as_object(parse(data))
        if exception := headers.get(":exception-type"):
            yield "error", {"type": "error", "error": {**payload, "type": exception}}
        else:
            yield headers.get(":event-type", ""), payload


def _aws_messages(body: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    """Stops at the first that is cut short or fails its checksum.

    botocore can read these too, but it pins urllib3 and would clash with an application's own
    boto3 or aiobotocore. The one small library for the job needs Python 3.12.
    """
    start = 0
    with suppress(struct.error, IndexError):
        while True:
            size, headers_size = _PRELUDE.unpack_from(body, start)
            message = body[start : start + size]
            headers_end = _PRELUDE.size + headers_size
            whole = len(message) == size >= headers_end + 4
            if not whole or crc32(message[:-4]) != int.from_bytes(message[-4:]):
                return
            yield _aws_headers(message[_PRELUDE.size : headers_end]), message[headers_end:-4]
            start += size


def _aws_headers(data: bytes) -> dict[str, str]:
    """Those whose values are text."""
    headers, at = {}, 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name, value_type, at = data[at + 1 : name_end], data[name_end], name_end + 1
        if (size := _AWS_VALUE_BYTES[value_type]) is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
            headers[name.decode(errors="replace")] = data[at : at + size].decode(errors="replace")
        at += size
    return headers


def invoke_events(body: bytes) -> Iterator[Any]:
    """The Messages events that Bedrock's InvokeModel wraps in an AWS event stream."""
    for name, payload in aws_events(body):
        try:
            yield parse(b64decode(as_text(payload.get("bytes")))) if name == "chunk" else payload
        except ValueError:
            continue
