"""Hands spans to the application's own tracer provider, with its sampling, limits and exporter."""

from opentelemetry import trace
from opentelemetry.context import Context

from prefixwatch.collector.call import Call
from prefixwatch.collector.export.spans import all_attributes, span_name
from prefixwatch.core.exchange import SCOPE, Exchange

_SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)


class ProviderSender:
    """Has the methods of `Sender`. The provider sees to its own threads, forks and shutdown."""

    reachable = worth_waiting_for = False

    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer(SCOPE)

    def add(self, call: Call, exchange: Exchange) -> None:
        context = Context()
        if call.parent_span_id:
            # Marked as sampled, or a parent-based sampler would lose mismatches with the trace.
            ids = int(call.trace_id, 16), int(call.parent_span_id, 16)
            parent = trace.SpanContext(*ids, is_remote=False, trace_flags=_SAMPLED)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
        span = self._tracer.start_span(
            span_name(exchange),
            context,
            trace.SpanKind.CLIENT,
            all_attributes(call, exchange),
            start_time=exchange.time_ns,
        )
        if exchange.error_type:
            span.set_status(trace.StatusCode.ERROR)
        span.end(exchange.time_ns + exchange.duration_ns)

    def flush(self, timeout: float) -> bool:
        force_flush = getattr(self._provider, "force_flush", None)
        return force_flush is None or bool(force_flush(int(timeout * 1000)))

    def start(self) -> None:
        pass

    def forked(self) -> None:
        pass

    def close(self) -> None:
        pass
