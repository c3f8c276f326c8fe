"""An exchange as a span.

The OTLP messages are filled in directly. Going through the OTel SDK's span objects would cost more
CPU than all the rest of the hook, and would let the application's limits cut fingerprints short.
"""

import os
from collections.abc import Mapping
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from prefixwatch.collector.builder import span_attributes
from prefixwatch.collector.call import Call
from prefixwatch.core.exchange import SCOPE, Exchange


def span_name(exchange: Exchange) -> str:
    return f"prefixwatch.{exchange.operation}"


def all_attributes(call: Call, exchange: Exchange) -> dict[str, Any]:
    attributes = span_attributes(exchange)
    if not call.has_sdk_span and exchange.operation == "generate":
        # By this convention, unlike the API's, input includes the cache.
        written = exchange.cache_write_5m_tokens + exchange.cache_write_1h_tokens
        usage = {
            "gen_ai.usage.input_tokens": (
                exchange.input_tokens + exchange.cache_read_tokens + written
            ),
            "gen_ai.usage.output_tokens": exchange.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": exchange.cache_read_tokens,
            "gen_ai.usage.cache_write.input_tokens": written,
        }
        attributes["gen_ai.operation.name"] = "chat"
        attributes.update({name: count for name, count in usage.items() if count})
    return attributes


def encode_span(call: Call, exchange: Exchange) -> bytes:
    span = Span(
        trace_id=bytes.fromhex(exchange.trace_id) or os.urandom(16),
        span_id=bytes.fromhex(exchange.span_id) or os.urandom(8),
        parent_span_id=bytes.fromhex(call.parent_span_id),
        name=span_name(exchange),
        kind=Span.SPAN_KIND_CLIENT,
        start_time_unix_nano=exchange.time_ns,
        end_time_unix_nano=exchange.time_ns + exchange.duration_ns,
    )
    if exchange.error_type:
        span.status.code = Status.STATUS_CODE_ERROR
    _add_attributes(span, all_attributes(call, exchange))
    return span.SerializeToString()


def encode_request(groups: list[tuple[dict[str, Any], list[bytes]]]) -> bytes:
    """Takes each resource's attributes, with its encoded spans."""
    request = ExportTraceServiceRequest()
    for resource, spans in groups:
        resource_spans = request.resource_spans.add()
        _add_attributes(resource_spans.resource, resource)
        scope_spans = resource_spans.scope_spans.add()
        scope_spans.scope.name = SCOPE
        for span in spans:
            scope_spans.spans.add().MergeFromString(span)
    return request.SerializeToString()


def _add_attributes(message: Any, attributes: Mapping[str, Any]) -> None:
    add = message.attributes.add
    for name, value in attributes.items():
        _set(add(key=name).value, value)


def _set(target: Any, value: Any) -> None:
    kind = type(value)
    if kind is str:
        target.string_value = value
    elif kind is int:
        target.int_value = value
    elif kind is bool:
        target.bool_value = value
    elif kind is tuple or kind is list:
        add = target.array_value.values.add
        for item in value:
            _set(add(), item)
    else:
        target.string_value = str(value)
