"""Gets the bytes of a body, however a recorder wrapped, encoded or compressed them."""

import re
from base64 import b64decode
from collections.abc import Mapping
from importlib.util import find_spec
from io import BytesIO
from typing import Any

import msgspec
from msgspec import Raw

from prefixwatch.collector.call import Body
from prefixwatch.collector.captures.position import MAX_ENTRY_BYTES, TOO_LARGE, BadEntry
from prefixwatch.collector.wire import converse
from prefixwatch.collector.wire.values import as_list, as_object, as_text, dig, parse

GZIP_MAGIC = b"\x1f\x8b"

# A string, null, or a recorder's object around a body. No request or reply begins like these.
_WRAPPED = re.compile(
    rb'"|null|\{\s*"(?:string"|base64_string"|encoding"|type"\s*:\s*"(?:json|text|binary|none)")'
)
_LIST = re.compile(rb"\s*\[")
# JSON, SSE, an AWS event stream or nothing: recorders decompress and yet keep the header.
_READABLE = re.compile(rb"\s*(?:[{\[]\s*[\"{\]}]|event:|data:|:|\0\0|$)")


def body_bytes(body: Raw, headers: Mapping[str, str]) -> Body:
    """Of a member that holds the body as JSON, as a string, or in VCR's wrapper."""
    if _WRAPPED.match(body):
        return unwrapped(parse(body), headers)
    return body


def unwrapped(value: Any, headers: Mapping[str, str]) -> bytes:
    """Of a string, or of the object that a recorder puts around one."""
    match value:
        case {"base64_string": str(text)} | {"encoding": "base64", "text": str(text)}:
            return from_base64(text, headers)
        case str() if value.startswith("base64:"):
            return from_base64(value.removeprefix("base64:"), headers)
        case {"type": "json", "content": content}:
            return msgspec.json.encode(content)
        case {"type": "binary", "content": str(text)}:
            return _unpacked(from_hex(text), headers)
        case {"string": inner} | {"text": inner} | {"type": "text", "content": inner}:
            return unwrapped(inner, headers)
    return as_text(value).encode()


def as_stream(body: Body) -> Body:
    """Logs keep a stream as a JSON array of its events. Any other body stays as it is."""
    events = as_list(parse(body)) if _LIST.match(body) else []
    if any(dig(event, "messageStart") for event in events):
        named = ((name, as_object(x)) for event in events for name, x in as_object(event).items())
        events = list(converse.events(named))
    if not any(dig(event, "type") == "message_start" for event in events):
        return body
    return b"".join(b"data: %b\n\n" % msgspec.json.encode(event) for event in events)


def from_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise BadEntry("a body is not valid hex") from None


def from_base64(text: str, headers: Mapping[str, str]) -> bytes:
    try:
        return _unpacked(b64decode(text), headers)
    except ValueError:
        raise BadEntry("a body is not valid base64") from None


def _unpacked(data: bytes, headers: Mapping[str, str]) -> bytes:
    if data.startswith(b"\0\0") and not find_spec("botocore"):
        raise BadEntry("a body is one of Bedrock's binary streams; run: pip install botocore")
    encoding = "gzip" if data.startswith(GZIP_MAGIC) else headers.get("content-encoding")
    return _decompress(data, encoding) if encoding and not _READABLE.match(data) else data


def _decompress(data: bytes, encoding: str) -> bytes:
    import urllib3  # slow to import, and seldom needed

    if encoding.lower() not in urllib3.HTTPResponse.CONTENT_DECODERS:
        package = {"br": "brotli", "zstd": "'urllib3[zstd]'"}.get(encoding)
        remedy = f"; run: pip install {package}" if package else ""
        raise BadEntry(f"a body is compressed with {encoding[:20]!r}{remedy}")
    try:
        headers = {"content-encoding": encoding}
        response = urllib3.HTTPResponse(BytesIO(data), headers, preload_content=False)
        body = response.read(MAX_ENTRY_BYTES + 1)
    except urllib3.exceptions.HTTPError:
        raise BadEntry(f"a body is not valid {encoding}") from None
    if len(body) > MAX_ENTRY_BYTES:
        raise BadEntry(f"once decompressed, {TOO_LARGE}")
    return body
