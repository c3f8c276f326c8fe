"""Cuts an OTLP request into Kafka records, each an OTLP request of its own, without decoding it."""

from collections.abc import Iterator

from prefixwatch.core.exchange import SCOPE
from prefixwatch.core.otlp import MAX_FIELDS, BadRequest, SpanGroup, TooLarge, span_groups, varint

Parts = list[bytes | memoryview]

_FRAMING_BYTES = 64
"""More than the tags, lengths and scope around one resource's spans."""
_SPAN_TAG = 0x12
_SCOPE_SPANS_TAGS = (0x0A, _SPAN_TAG, 0x1A)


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
    resource = _field(1, [group.resource.SerializeToString()])
    room = limit - sum(map(len, resource)) - _FRAMING_BYTES
    whole: list[Parts] = [[group.scope_spans]]
    for scope_spans in whole if len(group.scope_spans) <= room else _cut(group, room):
        yield _field(1, resource + _field(2, scope_spans))


def _cut(group: SpanGroup, room: int) -> Iterator[Parts]:
    scope = _field(1, _field(1, [SCOPE.encode()]))
    for start, end in _runs(group.scope_spans, room):
        yield [*scope, group.scope_spans[start:end]]


def _runs(message: memoryview, room: int) -> Iterator[tuple[int, int]]:
    """Stretches of whole spans. Reading them with `spans_of` would double the cost of `collect`."""
    start = position = 0
    try:
        for _ in range(MAX_FIELDS):
            tag, end, size, shift = message[position], position + 2, 0, 0
            while (byte := message[end - 1]) > 127 and shift < 35:
                size, shift, end = size | (byte & 127) << shift, shift + 7, end + 1
            end += size | byte << shift
            if tag not in _SCOPE_SPANS_TAGS or end > len(message):
                raise IndexError
            if tag != _SPAN_TAG or end - start > room:
                if start < position:
                    yield start, position
                start = position if tag == _SPAN_TAG else end
            position = end
            if end == len(message):
                break
        else:
            raise TooLarge(f"the request has over {MAX_FIELDS:,} spans")
    except IndexError:
        raise BadRequest("one ScopeSpans is corrupt or cut short") from None
    if start < position:
        yield start, position


def _field(number: int, parts: Parts) -> Parts:
    return [varint(number << 3 | 2) + varint(sum(map(len, parts))), *parts]
