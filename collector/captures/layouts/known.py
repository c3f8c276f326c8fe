"""Reads one record as a call, whichever tool wrote it."""

import re
from contextlib import suppress

import msgspec
from msgspec import Raw

from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.entry import Entry, as_call
from prefixwatch.collector.captures.layouts import (
    bedrock_log,
    claude_trace,
    httpmock,
    litellm_log,
    nock,
)
from prefixwatch.collector.captures.layouts.refused import refuse_record
from prefixwatch.collector.captures.position import BadEntry, NotACapture
from prefixwatch.collector.wire.values import UNREADABLE, parse, repair

_LAYOUTS = (bedrock_log, claude_trace, httpmock, litellm_log, nock)

# CloudWatch's exports and `kubectl logs --timestamps` put a time, and perhaps a name, on each line.
_LOG_PREFIX = re.compile(rb"\d{4}-\d\d-\d\dT\S+[ \t]+(?:[^\s{]\S*[ \t]+)?(?=\{)")
_REQUEST_MEMBERS = ("request", "messages", "system", "tools")
_REPLY_NAMES = ("response", "output", "completion", "choices", "reply", "result")
_REPLY_TEXT = re.compile(
    rb'stop_?reason|finish_reason|(?:in|out)put_?tokens\\?"|input_transformations|message_start'
    rb'|invalid_request_error|"assistant\\?"|"usage\\?"',
    re.IGNORECASE,
)


class _OwnEntry(Entry, forbid_unknown_fields=True, gc=False):
    """With no member of another tool's, so one pass over the bytes is enough."""


_decode_own = msgspec.json.Decoder(_OwnEntry).decode
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode


def read_call(data: bytes | memoryview, file: str = "") -> Call | None:
    """None for traffic that is not Claude's. Raises BadEntry.

    `file` holds the record. Bedrock's log keeps its large bodies in files beside it.
    """
    with suppress(*UNREADABLE):
        entry = _decode_own(data)
        call = entry.request and as_call(entry)
        # A response that gave no body may hold it under a name that is not known here.
        if call and (call.response_body or not entry.response):
            return call
    if prefix := _LOG_PREFIX.match(data):
        data = data[prefix.end() :]
    data, members = _members(data)
    if inner := _log_message(members):
        data, members = _members(inner)
    layout = next((known for known in _LAYOUTS if members.keys() >= known.MARKS), None)
    try:
        if layout:
            mapped = layout.entry(data, file)
            return mapped and as_call(mapped)
        return _as_capture(data, members)
    except msgspec.ValidationError as error:
        if layout:
            raise BadEntry(f"it is not as {layout.NAME} writes it: {error}") from None
        raise NotACapture(f"it is not a capture: {error}") from None
    except RecursionError:
        raise BadEntry("it is nested too deeply") from None
    except UNREADABLE as error:
        raise BadEntry(f"it is not valid JSON: {error}") from None


def _as_capture(data: bytes | memoryview, members: dict[str, Raw]) -> Call | None:
    if "request" not in members and "messages" not in members:
        refuse_record(members)
        raise NotACapture("its layout is unknown: it has neither `request.body` nor `messages`")
    entry = msgspec.json.decode(data, type=Entry)
    if entry.request:
        call = as_call(entry)
    elif "messages" in members:
        call = Call(time_ns=entry.time_ns, request_body=bytes(data))
    else:
        raise NotACapture("its `request` is null")
    if call and not call.response_body and (name := _unread_reply(members, not entry.request)):
        raise BadEntry(f"`{name[:40]}` holds a response in a layout that is unknown")
    return call


def _unread_reply(members: dict[str, Raw], bare: bool) -> str | None:
    """To pass such a request as unanswered would hide what the API said of it, and its cost."""
    for name, value in members.items():
        if name in _REQUEST_MEMBERS or len(value) <= len("null"):
            continue
        if (bare and name in _REPLY_NAMES) or name == "usage" or _REPLY_TEXT.search(value):
            return name
    return None


def _log_message(members: dict[str, Raw]) -> bytes | None:
    """The JSON inside an event of CloudWatch Logs, as the CLI or Logs Insights saves one."""
    is_event = "timestamp" in members and not members.keys().isdisjoint(("ingestionTime", "id"))
    message = parse(members.get("@message") or (is_event and members.get("message")) or b"null")
    if isinstance(message, str):
        return message.encode() if message.startswith("{") else None
    return msgspec.json.encode(message) if "@message" in members else None


def _members(data: bytes | memoryview) -> tuple[bytes | memoryview, dict[str, Raw]]:
    """Also gives the record again, mended if it held NaN or bytes that are not UTF-8."""
    try:
        str(data, "utf-8")
        return data, _decode_members(data)
    except UNREADABLE as first:
        error = first
    if isinstance(error, msgspec.ValidationError):
        raise NotACapture(f"it is not a capture: {error}")
    with suppress(*UNREADABLE):
        mended = repair(bytes(data))
        return mended, _decode_members(mended)
    if isinstance(error, RecursionError):
        raise BadEntry("it is nested too deeply")
    if "trailing characters" in str(error):
        raise BadEntry("more follows its JSON value; put each exchange on a line of its own")
    raise BadEntry("it is cut off" if "truncated" in str(error) else str(error))
