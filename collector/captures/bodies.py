"""Gets the bytes of a body, however a recorder wrapped, encoded or compressed them."""

import re
from base64 import b64decode
from collections.abc import Mapping
from io import BytesIO
from typing import Any

from msgspec import Raw

from prefixwatch.collector.call import Body
from prefixwatch.collector.captures.position import MAX_ENTRY_BYTES, TOO_LARGE, BadEntry
from prefixwatch.collector.wire.values import as_text, parse

GZIP_MAGIC = b"\x1f\x8b"

# A string, null, or VCR's object around a body. No request or reply begins with these names.
_WRAPPED = re.compile(rb'"|null|\{\s*"(?:string|base64_string|encoding)"')
# JSON, SSE, an AWS event stream or nothing: recorders decompress and yet keep the header.
_READABLE = re.compile(rb"\s*(?:[{\[]\s*[\"{\]}]|event:|data:|:|\0\0|$)")


def body_bytes(body: Raw, headers: Mapping[str, str]) -> Body:
    """Of a member that holds the body as JSON, as a string, or in VCR's wrapper."""
    if _WRAPPED.match(body):
        return unwrapped(parse(body), headers)
    return body


def unwrapped(value: Any, headers: Mapping[str, str]) -> bytes:
    """Of a string, or of the object that HAR or VCR puts around one."""
    match value:
        case {"base64_string": str(text)} | {"encoding": "base64", "text": str(text)}:
            return from_base64(text, headers)
        case {"string": inner} | {"text": inner}:
            return unwrapped(inner, headers)
    return as_text(value).encode()


def from_base64(text: str, headers: Mapping[str, str]) -> bytes:
    try:
        data = b64decode(text)
    except ValueError:
        raise BadEntry("a body is not valid base64") from None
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
