"""Finds, cuts and frames the spans of an OTLP request without decoding or copying them.

Decoding every attribute in Python would cost more than all the rest of the pipeline, so this reads
only the two outer levels of the message and leaves the spans to ClickHouse. All code that knows
protobuf's wire format is here.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from prefixwatch.core.exchange import SCOPE

TRACES_PATH = "/v1/traces"
MAX_REQUEST_BYTES = 64 * 2**20
"""After decompression, as the OTLP specification recommends."""
MAX_FIELDS = 200_000
"""Resources, scopes and spans in one request."""
MAX_RESOURCE_BYTES = 2**18
"""Of a resource's or a scope's own attributes."""
MAX_SPAN_BYTES = 8 * 2**20
"""Where a span has to be decoded in Python. One of 5,000 messages has about 250 KB."""

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_NOT_OTLP = "the body is not a protobuf ExportTraceServiceRequest, or it is cut short"
_SPAN_TAG = 0x12
_SCOPE_SPANS_TAGS = (0x0A, _SPAN_TAG, 0x1A)
_Parsed = TypeVar("_Parsed", bound=Message)

Parts = list[bytes | memoryview]
"""A serialized message in pieces, so that framing it copies nothing."""


class BadRequest(Exception):
    """The request can never be stored, so sending it again is no use."""


class TooLarge(BadRequest):
    pass


class Unavailable(Exception):
    """Nothing can be stored for now. The sender should keep the request and try again."""


Sink = Callable[[Sequence[bytes]], Mapping[int, BadRequest]]
"""Makes serialized requests durable, and returns those it never can, by position.

It blocks, is called by one thread at a time, and raises Unavailable.
"""


class SpanGroup(NamedTuple):
    resource: Resource
    scope_spans: memoryview
    """A serialized ScopeSpans."""


def span_groups(request: bytes) -> list[SpanGroup]:
    """The parts of an ExportTraceServiceRequest that have prefixwatch's scope."""
    reader, groups = _Reader(), []
    for number, resource_spans in reader.fields(memoryview(request)):
        if number != 1:
            continue
        fields = list(reader.fields(resource_spans))
        ours = [
            scope_spans
            for number, scope_spans in fields
            if number == 2
            and _header(InstrumentationScope, reader.fields(scope_spans)).name == SCOPE
        ]
        if ours:
            resource = _header(Resource, fields)
            groups += [SpanGroup(resource, scope_spans) for scope_spans in ours]
    return groups


def spans_of(group: SpanGroup) -> Iterator[memoryview]:
    """Each serialized Span. Raises BadRequest."""
    return (span for number, span in _Reader().fields(group.scope_spans) if number == 2)


def span_runs(group: SpanGroup, room: int) -> Iterator[memoryview]:
    """Stretches of whole spans, with their tags, of at most `room` bytes unless one is larger.

    Reading them with `spans_of` would double the cost of `collect`. Raises BadRequest.
    """
    message, start, position = group.scope_spans, 0, 0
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
                    yield message[start:position]
                start = position if tag == _SPAN_TAG else end
            position = end
            if end == len(message):
                break
        else:
            raise TooLarge(f"the request has over {MAX_FIELDS:,} spans")
    except IndexError:
        raise BadRequest("one ScopeSpans is corrupt or cut short") from None
    if start < position:
        yield message[start:position]


def field(number: int, parts: Sequence[bytes | memoryview]) -> Parts:
    """A length-delimited field: a string, bytes or a message."""
    return [varint(number << 3 | _BYTES) + varint(sum(map(len, parts))), *parts]


def integer_field(number: int, value: int) -> bytes:
    return varint(number << 3 | _VARINT) + varint(value)


def varint(number: int) -> bytes:
    groups = [number >> shift & 127 | 128 for shift in range(0, number.bit_length() or 1, 7)]
    groups[-1] &= 127
    return bytes(groups)


def parse(kind: type[_Parsed], message: bytes | memoryview, limit: int) -> _Parsed:
    """The limit is on bytes. Decoded, a message can take twenty times as many."""
    if len(message) > limit:
        raise TooLarge(f"one {kind.__name__} is over {limit:,} bytes")
    try:
        return kind.FromString(bytes(message))
    except DecodeError as error:
        raise BadRequest(f"one {kind.__name__} is corrupt or nested too deeply") from error


def _header(kind: type[_Parsed], fields: Iterable[tuple[int, memoryview]]) -> _Parsed:
    """Field 1, which is the resource of a ResourceSpans and the scope of a ScopeSpans."""
    header = next((value for number, value in fields if number == 1), b"")
    return parse(kind, header, MAX_RESOURCE_BYTES)


class _Reader:
    def __init__(self) -> None:
        self._fields_left = MAX_FIELDS

    def fields(self, message: memoryview) -> Iterator[tuple[int, memoryview]]:
        """The number and value of each length-delimited field."""
        position = 0
        while position < len(message):
            self._fields_left -= 1
            if self._fields_left < 0:
                raise TooLarge(f"the request has over {MAX_FIELDS:,} resources, scopes and spans")
            tag, position = _read_varint(message, position)
            if tag & 7 == _BYTES:
                size, start = _read_varint(message, position)
                position = start + size
            elif tag & 7 == _VARINT:
                position = _read_varint(message, position)[1]
            elif tag & 7 in (_FIXED64, _FIXED32):
                position += 8 if tag & 7 == _FIXED64 else 4
            else:
                raise BadRequest(_NOT_OTLP)
            if position > len(message) or tag < 8:
                raise BadRequest(_NOT_OTLP)
            if tag & 7 == _BYTES:
                yield tag >> 3, message[start:position]


def _read_varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, position + index + 1
    raise BadRequest(_NOT_OTLP)
