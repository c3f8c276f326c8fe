"""Takes a Message Batch apart into its requests and its results."""

from collections.abc import Iterator
from io import BytesIO

import msgspec
from msgspec import Raw, Struct

from prefixwatch.collector.call import Body
from prefixwatch.collector.wire.reply import response_bytes
from prefixwatch.collector.wire.values import UNREADABLE, Object, as_object, as_text, dig, parse

# A result has no status of its own, so it gets the one that the request would have had alone.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class _Entry(Struct):
    custom_id: str
    params: Raw


class _Batch(Struct):
    requests: list[_Entry]


def batch_requests(body: Body) -> list[tuple[str, Raw]]:
    try:
        return [(x.custom_id, x.params) for x in msgspec.json.decode(body, type=_Batch).requests]
    except UNREADABLE:
        return []  # the API refuses such a batch whole


def batch_results(body: Body) -> Iterator[tuple[str, int, Object]]:
    """The custom id, status and reply of each request that ran: not the cancelled or expired."""
    data = response_bytes(body)
    # A capture may hold a lone result as an object, laid out on several lines.
    whole = parse(data)
    for entry in [whole] if whole else map(parse, BytesIO(data)):
        custom_id, result = as_text(dig(entry, "custom_id")), as_object(dig(entry, "result"))
        if result.get("type") == "succeeded":
            yield custom_id, 200, as_object(result.get("message"))
        elif result.get("type") == "errored":
            reply = as_object(result.get("error"))
            yield custom_id, _STATUSES.get(as_text(dig(reply, "error", "type")), 500), reply
