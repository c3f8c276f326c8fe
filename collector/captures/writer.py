"""Appends calls to a capture file, with their full text and without their credentials."""

import os
import re
import stat
from base64 import b64encode
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from prefixwatch.collector.call import Body, Call
from prefixwatch.collector.captures.entry import Labels
from prefixwatch.collector.log import contained, log
from prefixwatch.collector.wire.values import UNREADABLE, as_label, as_list, as_object, dig, parse

# Any other header might be some gateway's credential.
_HEADERS = (
    *("anthropic-beta", "anthropic-version", "content-type", "user-agent", "x-litellm-call-id"),
    *("anthropic-organization-id", "anthropic-workspace-id", "anthropic-thinking-prefix-mismatch"),
    *("request-id", "x-amzn-requestid", "apim-request-id", "x-amzn-errortype"),
)
_LOGIN_OR_QUERY = re.compile(r"(?<=://)[^/?#]*@|[?#].*", re.DOTALL)
_MCP_TOKEN = "authorization_token"
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_FLAGS |= getattr(os, "O_NONBLOCK", 0)


class CaptureWriter:
    """An observer of calls. Threads and processes may share a file, and it may be rotated.

    Each line is one appending write to a newly opened file, so no lock is needed.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        self._failing = False

    def __call__(self, call: Call) -> None:
        """Never raises. It blocks for as long as the disk does."""
        with contained:
            try:
                self._append(_line(call))
            except OSError as error:
                if not self._failing:
                    log.warning(
                        "prefixwatch cannot write captures to %s: %s. Calls are not affected.",
                        self._path,
                        error.strerror or error,
                    )
                self._failing = True
            else:
                self._failing = False

    def _append(self, line: bytes) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(self._path, _FLAGS, 0o600), "r+b", buffering=0) as file:  # noqa: PTH123
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_mode & 0o077:
                self._path.chmod(0o600)
            if stat.S_ISREG(status.st_mode) and status.st_size:
                # A writer that was killed in mid-line should not spoil this line too.
                file.seek(-1, os.SEEK_END)
                line = line if file.read(1) == b"\n" else b"\n" + line
            if file.write(line) != len(line):
                raise OSError("only part of a line fitted")


def _line(call: Call) -> bytes:
    labels = msgspec.convert(call, Labels, from_attributes=True)
    labels.identity = call.identity or call.span_id
    capture: dict[str, Any] = {
        "time": datetime.fromtimestamp(call.time_ns / 1e9, UTC),
        "request": {
            "method": call.method,
            "url": _LOGIN_OR_QUERY.sub("", call.url),
            **_message(call.request_headers, _without_mcp_tokens(bytes(call.request_body))),
        },
        "prefixwatch": labels,
    }
    if call.status:
        response = _message(call.response_headers, _without_quoted_key(call))
        capture["response"] = {"status": call.status, **response}
    return msgspec.json.encode(capture) + b"\n"


def _message(headers: Mapping[str, str], body: Body) -> dict[str, Any]:
    kept = {x: headers[x].encode(errors="replace").decode() for x in _HEADERS if x in headers}
    data = bytes(body)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return {"headers": kept, "body_base64": b64encode(data).decode()}
    try:
        # In valid JSON a line break can only be layout.
        value = Raw(
            bytes(msgspec.json.decode(data, type=Raw)).replace(b"\n", b"").replace(b"\r", b"")
        )
    except UNREADABLE:
        return {"headers": kept, "body": text}
    return {"headers": kept, "body": value}


def _without_quoted_key(call: Call) -> Body:
    """A gateway that refuses a key may quote it, so only the error's type is kept."""
    if call.status not in (401, 403):
        return call.response_body
    kind = as_label(dig(parse(call.response_body), "error", "type"))
    return msgspec.json.encode({"type": "error", "error": {"type": kind}})


def _without_mcp_tokens(body: bytes) -> bytes:
    """The one credential that a request's body can hold."""
    if f'"{_MCP_TOKEN}"'.encode() not in body:
        return body
    request = parse(body)
    for params in [request, *(dig(item, "params") for item in as_list(dig(request, "requests")))]:
        for server in as_list(dig(params, "mcp_servers")):
            as_object(server).pop(_MCP_TOKEN, None)
    return msgspec.json.encode(request)
