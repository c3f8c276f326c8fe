"""A captured call after the span builder: its exchange, and all else that is needed of its text.

This is most of an audit's work, and needs no other call, so several processes can share it.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest, xxh3_128

from prefixwatch.collector.builder import Builder
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.unread import (
    is_another_api,
    unread_request,
    unread_response,
    was_billed,
)
from prefixwatch.collector.fingerprint.blocks import sorted_json
from prefixwatch.collector.wire.outcome import REQUEST_ID_HEADERS
from prefixwatch.collector.wire.routes import find_route
from prefixwatch.collector.wire.values import UNREADABLE, parse
from prefixwatch.core.exchange import REPORTING_BETA, Exchange
from prefixwatch.core.fingerprints.records import link_id

_MESSAGE_ID = re.compile(rb'"id": ?"(msg_\w+)')
_GROUP_CALLS, _GROUP_BYTES = 64, 1_000_000
_PROMPT = ("messages", "system", "tools")
_NO_ID = "0"  # A call with no id of any kind is given its key by its `span_id`, which is this.

_members = msgspec.json.Decoder(dict[str, Raw]).decode

Where = TypeVar("Where")
Other = TypeVar("Other")


class Built(Struct, gc=False):
    exchange: Exchange | None
    """None for a call to another API, or one of which nothing could be read."""
    problem: str = ""
    named: bool = False
    """Its key comes from an id."""
    message_id: bytes = b""
    digest: str = ""
    """Of what it says, however that is spelled."""
    spelling: int | None = 0
    """A hash of an unnamed call's body. None where its id was scrubbed."""


def build_singles(
    items: Iterable[tuple[Where, Call | Other]], builder: Builder
) -> Iterator[tuple[Where, Built | Call | Other]]:
    """Keeps the order. The calls of a batch need each other, so they pass, as all else does."""
    for group in _groups(items):
        singles = {
            at: x for at, (_, x) in enumerate(group) if isinstance(x, Call) and _is_single(x)
        }
        for call in singles.values():
            call.span_id = _NO_ID
        exchanges = dict(zip(singles, builder.build_each(list(singles.values())), strict=True))
        for at, (where, item) in enumerate(group):
            yield where, _built(singles[at], *exchanges[at]) if at in singles else item


def note_missing_beta(exchange: Exchange) -> None:
    """For a request whose headers are known, and that the API's own answer does not judge."""
    if exchange.mismatch_behavior and REPORTING_BETA not in exchange.betas:
        exchange.error_kind = exchange.error_kind or "beta_missing"


def _is_single(call: Call) -> bool:
    route = find_route(call.method, call.url, call.provider)
    return route is not None and route.is_single


def _groups(
    items: Iterable[tuple[Where, Call | Other]],
) -> Iterator[list[tuple[Where, Call | Other]]]:
    group, size = [], 0
    for where, item in items:
        group.append((where, item))
        size += len(item.request_body) + len(item.response_body) if isinstance(item, Call) else 0
        if size > _GROUP_BYTES or len(group) == _GROUP_CALLS:
            yield group
            group, size = [], 0
    yield group


def _built(call: Call, exchange: Exchange) -> Built:
    if is_another_api(call, exchange):
        return Built(None)
    problem = unread_request(call, exchange)
    if problem and not was_billed(exchange):
        return Built(None, problem)
    if not call.status and not call.error and call.request_headers:
        note_missing_beta(exchange)
    found = _MESSAGE_ID.search(call.response_body)
    built = Built(exchange, problem or unread_response(call, exchange))
    built.named = exchange.key != link_id(_NO_ID)
    built.message_id = bytes(found[1]) if found else b""
    built.digest = _content_digest(call, exchange, built.message_id)
    if not built.named:
        scrubbed = any(map(call.response_headers.get, REQUEST_ID_HEADERS))
        built.spelling = None if scrubbed else xxh3_64_intdigest(call.request_body)
    return built


def _content_digest(call: Call, exchange: Exchange, message_id: bytes) -> str:
    """Fingerprints stand for the bulk of the call."""
    # Left out: what depends on the call's position in a file, or on how finely a format tells time.
    said = replace(exchange, key=0, span_id="", conversation=0, time_ns=exchange.time_ns // 10**6)
    digest = xxh3_128(msgspec.msgpack.encode(said) + message_id)
    if not message_id:
        with suppress(*UNREADABLE):
            members = _members(call.request_body).items()
            digest.update(sorted_json({k: parse(v) for k, v in members if k not in _PROMPT}))
    return digest.hexdigest()
