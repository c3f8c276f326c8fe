"""Reads the capture format: JSON Lines, one exchange a line."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_128_hexdigest

from prefixwatch.collector.call import Call


class _Request(Struct):
    body: Raw
    method: str = "POST"
    url: str = ""
    headers: dict[str, str] = {}


class _Response(Struct):
    status: int = 200
    headers: dict[str, str] = {}
    body: Raw = Raw()
    body_base64: bytes = b""


class _Line(Struct):
    request: _Request
    response: _Response | None = None
    time: datetime | None = None


class Source(NamedTuple):
    file: str
    line: int


class Problem(NamedTuple):
    source: Source
    message: str


_decode = msgspec.json.Decoder(_Line).decode


def read_captures(path: Path) -> Iterator[tuple[Source, Call] | Problem]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            source = Source(str(path), number)
            try:
                yield source, _call(_decode(line), xxh3_128_hexdigest(line))
            except (msgspec.DecodeError, RecursionError) as error:
                yield Problem(source, str(error))


def _call(line: _Line, identity: str) -> Call:
    response = line.response or _Response(status=0)
    time = line.time and line.time.replace(tzinfo=line.time.tzinfo or UTC)
    return Call(
        time_ns=round(time.timestamp() * 1e6) * 1000 if time else 0,
        method=line.request.method,
        url=line.request.url,
        request_headers={name.lower(): value for name, value in line.request.headers.items()},
        request_body=line.request.body,
        status=response.status,
        response_headers={name.lower(): value for name, value in response.headers.items()},
        response_body=response.body_base64 or response.body,
        identity=identity,
    )
