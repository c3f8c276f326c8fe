"""Makes an official exporter try once, and say why it failed."""

from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from prefixwatch.collector.export.destination import Failure


class Interrupt(BaseException):
    """Carries a failure out through the official exporter.

    That would otherwise retry for up to a minute, and then report a failure without its reason.
    It catches every `Exception`, so this is not one.
    """

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def export_once(
    exporter: SpanExporter, spans: Sequence[ReadableSpan], unexplained: Failure
) -> Failure | None:
    """`unexplained` is the answer when the exporter fails without having been interrupted."""
    try:
        return None if exporter.export(spans) is SpanExportResult.SUCCESS else unexplained
    except Interrupt as interrupt:
        return interrupt.failure
