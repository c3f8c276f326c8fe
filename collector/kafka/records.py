"""Cuts an OTLP request into Kafka records, each an OTLP request of its own, without decoding it."""

from collections.abc import Iterator

from prefixwatch.core.exchange import SCOPE
from prefixwatch.core.otlp import (
    Parts,
    SpanGroup,
    TooLarge,
    field,
    span_groups,
    span_runs,
)

_FRAMING_BYTES = 64
"""More than the tags, lengths and scope around one resource's spans."""


def to_records(request: bytes, limit: int) -> tuple[list[bytes], TooLarge | None]:
    """Records of at most `limit` bytes, and an error if a span fits in none. Raises BadRequest.

    Other scopes are left out: their spans may hold prompts.
    """
    records: list[Parts] = []
    room, problem = 0, None
    for group in span_groups(request):
        for parts in _resource_spans(group, limit):
            size = sum(map(len, parts))
            if size > limit:
                problem = TooLarge(
                    f"one span has {size:,} bytes, and Kafka takes {limit:,}; "
                    "raise the topic's max.message.bytes"
                )
                continue
            if size > room:
                records.append([])
                room = limit
            records[-1] += parts
            room -= size
    return [b"".join(parts) for parts in records], problem


def _resource_spans(group: SpanGroup, limit: int) -> Iterator[Parts]:
    resource = field(1, [group.resource.SerializeToString()])
    room = limit - sum(map(len, resource)) - _FRAMING_BYTES
    whole: list[Parts] = [[group.scope_spans]]
    for scope_spans in whole if len(group.scope_spans) <= room else _cut(group, room):
        yield field(1, resource + field(2, scope_spans))


def _cut(group: SpanGroup, room: int) -> Iterator[Parts]:
    scope = field(1, field(1, [SCOPE.encode()]))
    return ([*scope, spans] for spans in span_runs(group, room))
