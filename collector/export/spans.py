"""An exchange as a span of the OpenTelemetry SDK."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import lru_cache
from operator import attrgetter
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from prefixwatch.collector.builder import span_attributes
from prefixwatch.collector.call import Call
from prefixwatch.collector.export.resource import Deploy, named
from prefixwatch.core.exchange import RESOURCE_FIELDS, SCOPE, Exchange

BATCH_BYTES = 900_000
"""By `span_bytes`. It leaves room for the resources below the 1 MiB that nginx takes by default."""

_SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)
_NO_CONTEXT = Context()
_deploy_of: Callable[[Exchange], Deploy] = attrgetter(*RESOURCE_FIELDS)
_recording: ContextVar[Exchange] = ContextVar("prefixwatch.recording")


def record(tracer: trace.Tracer, call: Call, exchange: Exchange) -> None:
    """Starts and ends the exchange's span."""
    context = _NO_CONTEXT
    if call.parent_span_id:
        # Marked as sampled, or a parent-based sampler would lose mismatches with the trace.
        ids = int(call.trace_id, 16), int(call.parent_span_id, 16)
        parent = trace.SpanContext(*ids, is_remote=False, trace_flags=_SAMPLED)
        context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
    span = tracer.start_span(
        f"prefixwatch.{exchange.operation}",
        context,
        trace.SpanKind.CLIENT,
        _attributes(call, exchange),
        start_time=exchange.time_ns,
    )
    if exchange.error_type:
        span.set_status(trace.StatusCode.ERROR)
    span.end(exchange.time_ns + exchange.duration_ns)


class PrivateTracers:
    """Records with providers of our own, which no sampler or limit of the application's reaches.

    A provider has one resource, and the proxy speaks for many services, so each gets a provider.
    """

    def __init__(
        self, processor: SpanProcessor, resource: Callable[[Deploy], Mapping[str, Any]] = named
    ) -> None:
        self._processor = processor
        self._resource = resource
        self._tracer = lru_cache(maxsize=1024)(self._new_tracer)

    def record(self, call: Call, exchange: Exchange) -> None:
        # The application's provider may name the service, and may be set after the first call.
        tracer = self._tracer(_deploy_of(exchange), id(trace.get_tracer_provider()))
        token = _recording.set(exchange)
        try:
            record(tracer, call, exchange)
        finally:
            _recording.reset(token)

    def _new_tracer(self, deploy: Deploy, _application: int) -> trace.Tracer:
        unset = SpanLimits.UNSET
        provider = TracerProvider(
            ALWAYS_ON,
            _Resource(self._resource(deploy)),
            shutdown_on_exit=False,
            id_generator=_OwnIds(),
            span_limits=SpanLimits(
                max_span_attributes=unset,
                max_attribute_length=unset,
                max_span_attribute_length=unset,
            ),
        )
        # OTEL_SDK_DISABLED is for `Destination` to judge: it does not stop PREFIXWATCH_ENDPOINT.
        provider._disabled = False
        provider.add_span_processor(self._processor)
        return provider.get_tracer(SCOPE)


def finished_spans(exchanges: Iterable[Exchange]) -> Iterator[ReadableSpan]:
    """Of exchanges that did not come from a live call. Each names its own deploy."""
    latest = _Latest()
    tracers, call = PrivateTracers(latest), Call()
    for exchange in exchanges:
        tracers.record(call, exchange)
        yield latest.span


def otlp_requests(exchanges: Iterable[Exchange], max_bytes: int = BATCH_BYTES) -> Iterator[bytes]:
    """Serialized ExportTraceServiceRequests. Only a span that is larger itself passes the limit."""
    batch: list[ReadableSpan] = []
    room = max_bytes
    for span in finished_spans(exchanges):
        size = span_bytes(span)
        if batch and size > room:
            yield encode_spans(batch).SerializeToString()
            batch, room = [], max_bytes
        batch.append(span)
        room -= size
    if batch:
        yield encode_spans(batch).SerializeToString()


def span_bytes(span: ReadableSpan) -> int:
    """A little more than its encoded size, for far less than encoding it would cost."""
    size = 100
    for name, value in (span.attributes or {}).items():
        size += len(name) + 20
        if type(value) is str:
            size += len(value) if value.isascii() else 4 * len(value)
        elif type(value) is tuple:
            size += len(str(value).encode()) + 12 * len(value)
    return size


def _attributes(call: Call, exchange: Exchange) -> dict[str, Any]:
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


class _OwnIds(IdGenerator):
    """The exchange's ids. Any other is not from `random`, which the application may have seeded."""

    def generate_span_id(self) -> int:
        return int(_recording.get().span_id or os.urandom(8).hex(), 16)

    def generate_trace_id(self) -> int:
        return int(_recording.get().trace_id or os.urandom(16).hex(), 16)


class _Resource(Resource):
    # The encoder hashes each span's resource, and the SDK's own hash writes it out as JSON.
    __hash__ = object.__hash__


class _Latest(SpanProcessor):
    span: ReadableSpan

    def on_end(self, span: ReadableSpan) -> None:
        self.span = span
