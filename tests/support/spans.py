"""Captures turned into exchanges, and exchanges into OTLP, as the hook would send them."""

from collections import defaultdict
from datetime import datetime

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from prefixwatch.collector.builder import Builder, span_attributes
from prefixwatch.collector.call import Call
from prefixwatch.core.exchange import RESOURCE_FIELDS, SCOPE
from prefixwatch.core.otlp import varint


def exchanges_of(captures, key="test key", service="agent", version="1", **fields):
    """Span ids follow from the captures, so the same captures give the same spans."""
    exchanges = []
    for capture in captures:
        request, response = capture["request"], capture.get("response") or {}
        encoded = msgspec.json.encode([capture, service, fields])
        began = datetime.fromisoformat(capture["time"]).timestamp() if capture.get("time") else 0
        call = Call(
            time_ns=round(began * 1e6) * 1000,
            url=request.get("url", ""),
            request_headers=_lower(request.get("headers")),
            request_body=msgspec.json.encode(request["body"]),
            status=response.get("status", 0),
            response_headers=_lower(response.get("headers")),
            response_body=msgspec.json.encode(response["body"]) if "body" in response else b"",
            trace_id=xxh3_128_hexdigest(encoded),
            span_id=xxh3_64_hexdigest(encoded),
            service=service,
            version=version,
            **fields,
        )
        exchanges += Builder(key).build(call)
    return exchanges


def otlp_message(exchanges, **resource):
    deploys = defaultdict(list)
    for exchange in exchanges:
        deploys[tuple(getattr(exchange, name) for name in RESOURCE_FIELDS)].append(exchange)
    request = ExportTraceServiceRequest()
    for values, members in deploys.items():
        group = request.resource_spans.add()
        deploy = {keys[0]: x for keys, x in zip(RESOURCE_FIELDS.values(), values, strict=True)}
        set_attributes(group.resource.attributes, deploy | resource)
        scope_spans = group.scope_spans.add(scope={"name": SCOPE})
        for exchange in members:
            span = scope_spans.spans.add(
                name="prefixwatch.exchange",
                trace_id=bytes.fromhex(exchange.trace_id),
                span_id=bytes.fromhex(exchange.span_id),
                start_time_unix_nano=exchange.time_ns,
                end_time_unix_nano=exchange.time_ns + exchange.duration_ns,
            )
            set_attributes(span.attributes, span_attributes(exchange))
    return request


def otlp(exchanges, **resource):
    """A serialized ExportTraceServiceRequest."""
    return otlp_message(exchanges, **resource).SerializeToString()


def nested(*numbers, payload):
    for number in reversed(numbers):
        payload = varint(number << 3 | 2) + varint(len(payload)) + payload
    return payload


def with_span(span):
    """A request in prefixwatch's scope whose one span has these bytes."""
    scope = nested(1, 1, payload=SCOPE.encode())
    return nested(1, 2, payload=scope + nested(2, payload=span))


def set_attributes(attributes, values):
    for key, value in values.items():
        _set_value(attributes.add(key=key).value, value)


def _set_value(target, value):
    if isinstance(value, (list, tuple)):
        for item in value:
            _set_value(target.array_value.values.add(), item)
    else:
        kinds = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
        setattr(target, kinds[type(value)], value)


def _lower(headers):
    return {name.lower(): value for name, value in (headers or {}).items()}
