"""The recordings of nock, which are a JSON array of exchanges."""

from base64 import b64encode
from typing import Any

import msgspec
from msgspec import Raw, Struct

from prefixwatch.collector.captures.bodies import from_hex
from prefixwatch.collector.captures.entry import Entry, Request, Response
from prefixwatch.collector.wire.values import as_text, parse

NAME = "nock"
MARKS = {"scope", "path", "method"}


class _Record(Struct, rename="camel"):
    scope: str
    path: str
    method: str
    body: Raw = Raw()
    reqheaders: dict[str, Any] | None = None
    status: int | None = None
    response: Raw = Raw()
    raw_headers: dict[str, Any] | list[Any] = []
    response_is_binary: bool = False


def entry(data: bytes | memoryview, file: str) -> Entry:
    record = msgspec.json.decode(data, type=_Record, strict=False)
    headers = record.raw_headers
    if isinstance(headers, list):  # Names and values take turns, as in Node's `rawHeaders`.
        headers = list(zip(headers[::2], headers[1::2], strict=False))
    response = Response(record.status, headers=headers, body=record.response)
    # Bytes are saved as hex. A compressed body is a list of the chunks that came.
    body = parse(record.response)
    chunks = [body] if record.response_is_binary else body
    if isinstance(chunks, list) and chunks and all(isinstance(chunk, str) for chunk in chunks):
        response.body_base64 = b64encode(from_hex("".join(map(as_text, chunks)))).decode()
    url = record.scope + record.path
    return Entry(Request(record.method, url, headers=record.reqheaders, body=record.body), response)
