"""Which headers cross the proxy. Those that do keep their order, case and duplicates."""

import re

import h11

from prefixwatch.collector.rewrite.beta import header_with_beta

Headers = list[tuple[bytes, bytes]]

# These describe one connection, not the message.
_HOP_BY_HOP = frozenset(
    [b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade"]
)
_FRAMING = frozenset([b"content-length", b"transfer-encoding"])
_OURS = b"x-prefixwatch-"
_ORIGIN = re.compile(rb"^[a-zA-Z][a-zA-Z0-9+.-]*://[^/?]*/?")


def as_mapping(message: h11.Request | h11.Response) -> dict[str, str]:
    """With lower-case names, and repeated headers joined."""
    fields: dict[str, str] = {}
    for raw_name, raw_value in message.headers:
        name, value = raw_name.decode(), raw_value.decode(errors="replace")
        fields[name] = f"{fields[name]},{value}" if name in fields else value
    return fields


def end_to_end(message: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    headers = message.headers.raw_items()
    named = {
        option.strip().lower()
        for name, value in headers
        if name.lower() == b"connection"
        for option in value.split(b",")
    }
    dropped = _HOP_BY_HOP | (named - _FRAMING)
    return [header for header in headers if header[0].lower() not in dropped]


def for_upstream(request: h11.Request, host: bytes) -> Headers:
    headers = [header for header in end_to_end(request) if not header[0].lower().startswith(_OURS)]
    return _replaced(headers, b"host", host)


def path_of(request: h11.Request) -> bytes:
    """A request line may name a whole URL. Its host is ignored, as the Host header is."""
    return _ORIGIN.sub(b"/", request.target)


def with_length(headers: Headers, length: int) -> Headers:
    """For a body that has been replaced. A chunked one needs no change."""
    return [
        (name, b"%d" % length if name.lower() == b"content-length" else value)
        for name, value in headers
    ]


def betas(headers: Headers) -> str:
    values = [value for name, value in headers if name.lower() == b"anthropic-beta"]
    return b",".join(values).decode("latin-1")


def with_beta(headers: Headers) -> Headers:
    present = betas(headers)
    if (wanted := header_with_beta(present)) == present:
        return headers
    return _replaced(headers, b"anthropic-beta", wanted.encode("latin-1"))


def _replaced(headers: Headers, wanted: bytes, value: bytes) -> Headers:
    """With one header of that name, where the first was."""
    for at, (name, _) in enumerate(headers):
        if name.lower() == wanted:
            later = [header for header in headers[at:] if header[0].lower() != wanted]
            return [*headers[:at], (name, value), *later]
    return [*headers, (wanted, value)]
