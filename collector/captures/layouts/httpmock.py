"""The recordings of httpmock, which are one YAML document an exchange."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from prefixwatch.collector.captures.entry import Entry, Request, Response

NAME = "httpmock"
MARKS = {"when", "then"}


class _Side(Struct):
    method: str | None = None
    path: str = ""
    status: int | None = None
    header: list[Any] | None = None
    body: Raw = Raw()
    json_body: Raw = Raw()
    body_base64: str | None = None

    @property
    def message(self) -> dict[str, Any]:
        body = max(self.body, self.json_body, key=len)
        return {"headers": self.header, "body": body, "body_base64": self.body_base64}


class _Record(Struct):
    when: _Side
    then: _Side


def entry(data: bytes | memoryview, file: str) -> Entry:
    record = msgspec.json.decode(data, type=_Record, strict=False)
    when, then = record.when, record.then
    return Entry(
        Request(when.method, when.path, **when.message), Response(then.status, **then.message)
    )
