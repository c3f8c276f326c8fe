"""The official OTLP/gRPC exporter, set up by OpenTelemetry's variables alone."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from grpc import RpcError
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan

from prefixwatch.collector.export.destination import Failure
from prefixwatch.collector.export.one_export import Interrupt, export_once
from prefixwatch.collector.export.threads import blocking

_BUSY = ("ABORTED", "CANCELLED", "DATA_LOSS", "INTERNAL", "OUT_OF_RANGE", "UNKNOWN")
_GAVE_UP = Failure("the exporter gave up", "busy")

# The first channel would import this on our own thread, where a fork could interrupt it.
with suppress(ImportError):
    import_module("grpc._channel")


class GrpcConnection:
    def __init__(self) -> None:
        self._exporter = OTLPSpanExporter()
        vars(self._exporter)["_client"] = _Stub(self._exporter._client)

    def send(self, spans: Sequence[ReadableSpan]) -> Failure | None:
        return blocking(lambda: export_once(self._exporter, spans, _GAVE_UP))

    def close(self) -> None:
        self._exporter.shutdown()


class _Stub:
    """Stands between the exporter and its channel, to learn why an export failed."""

    def __init__(self, stub: Any) -> None:
        self._stub = stub

    def Export(self, **options: Any) -> None:
        try:
            answer = self._stub.Export(**options)
        except RpcError as error:
            raise Interrupt(_judge(error)) from None
        if (rejected := answer.partial_success.rejected_spans) > 0:
            raise Interrupt(Failure("it rejected them", "refused", rejected=rejected))


def _judge(error: Any) -> Failure:
    code = error.code().name
    problem = f"gRPC gave {code}"
    if retry := dict(error.trailing_metadata() or ()).get("google.rpc.retryinfo-bin"):
        seconds = RetryInfo.FromString(retry).retry_delay.ToTimedelta().total_seconds()
        return Failure(problem, "busy", retry_after=seconds)
    if code in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
        return Failure(problem, "away")
    if code in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"):
        return Failure(problem, "bad_spans")
    return Failure(problem, "busy" if code in _BUSY else "refused")
