"""The capture entry, and the call that it stands for.

HAR and the VCR family differ from our own captures only in a few names, so one shape reads all.
"""

from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from http import HTTPMethod
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.bodies import as_stream, body_bytes, from_base64, unwrapped
from prefixwatch.collector.captures.position import BadEntry
from prefixwatch.collector.wire.routes import find_route
from prefixwatch.collector.wire.values import as_list, as_text, dig
from prefixwatch.core.times import zoned

_NONE = Raw()
_LAST_SECOND = 2**32  # the year 2106


class Request(Struct, gc=False):
    method: str | None = None
    url: str | None = None
    uri: str | None = None  # VCR
    headers: dict[str, Any] | list[Any] | None = None
    body: Raw = _NONE
    body_base64: str | None = None
    parsed_body: Raw = _NONE  # VCR with pydantic-ai's serializer
    post_data: Any = field(default=None, name="postData")  # HAR


class Response(Struct, gc=False):
    status: Any = None
    status_code: Any = None  # vcrpy with httpx, before version 8
    code: Any = None  # go-vcr
    headers: dict[str, Any] | list[Any] | None = None
    body: Raw = _NONE
    body_base64: str | None = None
    parsed_body: Raw = _NONE
    content: Any = None  # HAR, and beside status_code


class Labels(Struct, gc=False, omit_defaults=True):
    """What our own recorders know of a call beyond HTTP. The names are those of `Call`."""

    duration_ns: Annotated[int, Meta(ge=0, lt=_LAST_SECOND * 10**9)] = 0
    error: str = ""
    provider: str = ""
    identity: str = ""
    service: str = ""
    version: str = ""
    environment: str = ""
    call_site: str = ""
    framework: str = ""
    frames: tuple[str, ...] = ()
    conversation_id: str = ""
    tenant: str = ""
    tags: tuple[str, ...] = ()
    behind_gateway: bool = False
    recovery: str = ""

    def lasted(self, start: float, end: float) -> None:
        """Sets the duration from a log's two times, in seconds, unless they make no sense."""
        if 0 < start < end < _LAST_SECOND:
            self.duration_ns = round((end - start) * 1e9)


class Entry(Struct, gc=False):
    request: Request | None = None
    response: Response | None = None
    time: Any = None
    started: Any = field(default=None, name="startedDateTime")  # HAR, whose `time` is a duration
    recorded_at: Any = None  # Ruby's VCR
    prefixwatch: Labels | None = None

    @property
    def time_ns(self) -> int:
        """Raises BadEntry."""
        return _time_ns(self.started or self.recorded_at or self.time)


def as_call(entry: Entry) -> Call | None:
    """None for traffic that is not Claude's. Raises BadEntry."""
    request = entry.request or Request()
    url = request.url or request.uri or ""
    method = request.method or ("GET" if url.endswith("/results") else "POST")
    if not find_route(method, url):
        if method.upper() not in HTTPMethod.__members__ and find_route("POST", url):
            raise BadEntry(f"its method, {method[:20]!r}, is not one of HTTP's")
        return None
    labels = msgspec.structs.asdict(entry.prefixwatch) if entry.prefixwatch else {}
    call = Call(method=method, url=url, **labels)
    call.time_ns = entry.time_ns
    call.request_headers = headers = _headers(request.headers)
    call.request_body = _body(request, request.post_data, headers)
    if response := entry.response:
        call.response_headers = headers = _headers(response.headers)
        call.response_body = as_stream(_body(response, response.content, headers))
        call.status = _status(response, bool(call.response_body))
        if not call.time_ns and "date" in headers:
            # It says when the response began. Scrubbers put any text in its place.
            with suppress(BadEntry):
                call.time_ns = _time_ns(headers["date"])
    return call


def _body(message: Request | Response, wrapped: Any, headers: dict[str, str]) -> bytes | Raw:
    if message.body_base64:
        return from_base64(message.body_base64, headers)
    return body_bytes(message.parsed_body or message.body, headers) or unwrapped(wrapped, headers)


def _status(response: Response, has_body: bool) -> int:
    """0 where no response was captured."""
    given = dig(response.status, "code") or response.status_code or response.code or response.status
    if given is None:
        return 200 if has_body else 0
    try:
        status = given if type(given) is int else int(float(str(given).partition(" ")[0][:5]))
    except (ValueError, OverflowError):
        status = -2
    if not -1 <= status < 1000:
        raise BadEntry("`response.status` is not an HTTP status")
    return max(status, 0)  # browsers write -1 or 0 for an aborted request


def _headers(given: dict[str, Any] | list[Any] | None) -> dict[str, str]:
    pairs = given.items() if isinstance(given, dict) else map(_pair, given or ())
    headers: dict[str, str] = {}
    for name, value in pairs:
        if type(value) is not str:
            value = ",".join(map(as_text, as_list(value)))
        name = name.lower()
        # A repeated beta adds to the list. Any other header that is read has one value.
        joins = name == "anthropic-beta" and name in headers
        headers[name] = f"{headers[name]},{value}" if joins else value
    return headers


def _pair(header: Any) -> tuple[str, Any]:
    match header:
        case {"name": str(name), "value": value} | [str(name), value]:
            return name, value
        case str():
            name, _, value = header.partition(":")
            return name, value.strip()
    return "", ""


def _time_ns(value: Any) -> int:
    if value in (None, ""):
        return 0
    try:
        seconds = _seconds(value)
    except (ValueError, TypeError, OverflowError):
        seconds = -1
    if not 0 <= seconds < _LAST_SECOND:
        raise BadEntry(f"its time, {str(value)[:40]!r}, is not ISO 8601 or a Unix time since 1970")
    return round(seconds * 1e6) * 1000


def _seconds(value: Any) -> float:
    """A number may be in seconds or any thousandth of them."""
    if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
        try:
            time = datetime.fromisoformat(value.strip().upper().removesuffix(" UTC"))
        except ValueError:
            time = parsedate_to_datetime(value)
        return zoned(time).timestamp()
    number = float(value)
    return next((x for unit in (1, 1e3, 1e6, 1e9) if (x := number / unit) < _LAST_SECOND), -1)
