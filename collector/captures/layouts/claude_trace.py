"""The logs of claude-trace."""

import msgspec
from msgspec import Raw, Struct

from prefixwatch.collector.captures.entry import Entry, Labels, Request, Response

NAME = "claude-trace"
MARKS = {"request", "logged_at"}


class _Request(Request, gc=False):
    timestamp: float = 0


class _Response(Response, gc=False):
    timestamp: float = 0
    body_raw: Raw = Raw()


class _Record(Struct):
    request: _Request
    response: _Response | None = None


def entry(data: bytes | memoryview, file: str) -> Entry:
    record = msgspec.json.decode(data, type=_Record, strict=False)
    request, response, labels = record.request, record.response, Labels()
    if response:
        response.body = response.body_raw or response.body
        labels.lasted(request.timestamp, response.timestamp)
    return Entry(request, response, request.timestamp, prefixwatch=labels)
