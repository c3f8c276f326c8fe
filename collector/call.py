"""One HTTP attempt, as the hook, the proxy or a capture file saw it."""

from collections.abc import Mapping

from msgspec import Raw, Struct

Body = bytes | Raw

_KEPT_HEADERS = ("anthropic-beta", "anthropic-version", "user-agent")


def kept_headers(request_headers: Mapping[str, str]) -> dict[str, str]:
    """A live call holds only these, so that no observer ever sees a credential."""
    return {name: request_headers[name] for name in _KEPT_HEADERS if name in request_headers}


class Call(Struct, kw_only=True):
    """Header names are lower case, and bodies are already decompressed."""

    time_ns: int = 0
    duration_ns: int = 0
    method: str = "POST"
    url: str = ""
    """Empty means the Messages API."""
    provider: str = ""
    """Empty leaves it to the URL."""
    request_headers: Mapping[str, str] = {}
    request_body: Body = b""
    status: int = 0
    """0 where there was no response, or none was captured."""
    response_headers: Mapping[str, str] = {}
    response_body: Body = b""
    """JSON, JSON Lines, SSE, an AWS event stream, or a JSON string that holds SSE or JSON Lines."""
    error: str = ""
    """The class name of a transport error."""
    identity: str = ""
    """Tells the call apart if it has no request id. Unset, `span_id` does, else its content."""

    # For the exporter.
    client_key: bytes = b""
    """`keys.client_key` of the caller's API key, if it has one that lasts."""
    parent_span_id: str = ""
    has_sdk_span: bool = False
    """The SDK's own span reports the tokens, so a backend would count ours twice."""

    # These reach the Exchange as they are.
    trace_id: str = ""
    span_id: str = ""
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
