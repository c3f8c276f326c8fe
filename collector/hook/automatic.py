"""Turns the hook on from the environment, for `prefixwatch run` and `opentelemetry-instrument`."""

from prefixwatch.collector.hook.instrument import instrument, uninstrument
from prefixwatch.collector.log import log
from prefixwatch.core import settings


class Instrumentor:
    """It has the methods of OpenTelemetry's `BaseInstrumentor`, and does not need its package."""

    def instrument(self, **_: object) -> None:
        """A distribution's tracer provider is not used, since its sampler would lose mismatches."""
        try:
            instrument(
                add_beta=bool(settings.switch("ADD_BETA")),
                recover=bool(settings.switch("RECOVER")),
                recover_until=settings.read("RECOVER_UNTIL"),
                capture=settings.read("CAPTURE"),
            )
        except (OSError, ValueError) as error:
            log.warning("prefixwatch only watches, since a setting cannot be used: %s", error)
            instrument(keep_text="")

    def uninstrument(self, **_: object) -> None:
        uninstrument()
