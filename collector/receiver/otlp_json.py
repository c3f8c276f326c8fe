"""OTLP's JSON encoding, turned into its protobuf encoding.

protobuf's own JSON parser is slow, and reads OTLP's hex ids as base64. This one keeps only
prefixwatch's spans, and only the parts of them that are stored.
"""

from typing import Any

import msgspec
from msgspec import Raw, Struct
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from prefixwatch.core.exchange import SCOPE
from prefixwatch.core.otlp import MAX_FIELDS, MAX_SPAN_BYTES, BadRequest, TooLarge

MAX_VALUES = 10 * MAX_FIELDS
"""Objects and list items in one request. A span has about 130."""


class _Item(Struct, rename="camel", gc=False):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None


class _List(Struct, gc=False):
    values: list[_Item] = []


class _Value(_Item, gc=False):
    array_value: _List | None = None


class _Attribute(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _Span(Struct, rename="camel", gc=False):
    trace_id: str = ""
    span_id: str = ""
    name: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: list[_Attribute] | None = None


class _Resource(Struct):
    attributes: list[_Attribute] | None = None


class _Scope(Struct):
    name: str | None = None


class _ScopeSpans(Struct):
    scope: _Scope | None = None
    spans: list[Raw] | None = None


class _ResourceSpans(Struct, rename="camel"):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] | None = None


class _Request(Struct, rename="camel"):
    resource_spans: list[_ResourceSpans] | None = None


# Not strict, because 64-bit integers come as strings or as numbers.
_decode_request = msgspec.json.Decoder(_Request, strict=False).decode
_decode_span = msgspec.json.Decoder(_Span, strict=False).decode


def to_protobuf(body: bytes) -> bytes:
    """Raises BadRequest."""
    if body.count(b",") > MAX_VALUES:
        raise TooLarge(f"the request has over {MAX_VALUES:,} JSON values; send smaller batches")
    try:
        resources = _decode_request(body).resource_spans or ()
        # Serialized requests merge when they are joined.
        return b"".join(_convert(resource_spans) for resource_spans in resources)
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"the body is not OTLP JSON: {error}") from error


def _convert(resource_spans: _ResourceSpans) -> bytes:
    spans = [
        span
        for scope_spans in resource_spans.scope_spans or ()
        if scope_spans.scope and scope_spans.scope.name == SCOPE
        for span in scope_spans.spans or ()
    ]
    if not spans:
        return b""
    if len(spans) > MAX_FIELDS or max(map(len, spans)) > MAX_SPAN_BYTES:
        raise TooLarge(f"over {MAX_FIELDS:,} spans, or a span over {MAX_SPAN_BYTES:,} bytes")
    request = ExportTraceServiceRequest()
    target = request.resource_spans.add()
    if resource_spans.resource:
        _copy_attributes(resource_spans.resource.attributes, target.resource.attributes)
    scope_spans = target.scope_spans.add()
    scope_spans.scope.name = SCOPE
    for span in map(_decode_span, spans):
        added = scope_spans.spans.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            name=span.name,
            start_time_unix_nano=span.start_time_unix_nano,
            end_time_unix_nano=span.end_time_unix_nano,
        )
        _copy_attributes(span.attributes, added.attributes)
    return request.SerializeToString()


def _copy_attributes(attributes: list[_Attribute] | None, target: Any) -> None:
    for attribute in attributes or ():
        if attribute.value:
            value = target.add(key=attribute.key).value
            _copy_item(attribute.value, value)
            for item in attribute.value.array_value.values if attribute.value.array_value else ():
                _copy_item(item, value.array_value.values.add())


def _copy_item(item: _Item, target: Any) -> None:
    if item.string_value is not None:
        target.string_value = item.string_value
    elif item.bool_value is not None:
        target.bool_value = item.bool_value
    elif item.int_value is not None and -(2**63) <= item.int_value < 2**63:
        target.int_value = item.int_value
