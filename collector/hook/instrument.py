"""Turns the hook on and off, and joins it to an exporter."""

import atexit
import os
import threading
from datetime import date

from opentelemetry.trace import TracerProvider

from prefixwatch.collector.export.exporter import Exporter
from prefixwatch.collector.hook import attempt, watching
from prefixwatch.collector.hook.options import options
from prefixwatch.collector.rewrite.recovery import Recovery

_lock = threading.RLock()
_exporter: Exporter | None = None
_settings: object = None
_writer: attempt.Observer | None = None


def instrument(
    *,
    add_beta: bool = False,
    recover: bool = False,
    recover_until: date | str | None = None,
    capture: str | os.PathLike[str] | None = None,
    tracer_provider: TracerProvider | None = None,
) -> None:
    """Exports a span for each call to Claude, from clients made before or after.

    Args:
        add_beta: Send the beta that makes the API report the thinking it drops. Without it or
            `recover`, no request is changed.
        recover: After a binding 400, retry once without the stale thinking, and keep doing so for
            that conversation. Each such request is still reported as a mismatch.
        recover_until: Recover, but only before this date or time, in UTC unless it says.
        capture: Also append each call, with its full text, to this file for `prefixwatch audit`.
        tracer_provider: Make spans with this provider, instead of sending them to
            `PREFIXWATCH_ENDPOINT`.

    Calling it again replaces the settings, and never doubles the spans.
    """
    global _exporter, _settings
    recovery = Recovery(recover_until) if recover or recover_until else None
    environment = {k: v for k, v in os.environ.items() if k.startswith(("OTEL_", "PREFIXWATCH_"))}
    with _lock:
        if _exporter is None or _settings != (tracer_provider, environment):
            uninstrument()
            _exporter, _settings = Exporter(tracer_provider), (tracer_provider, environment)
            watching.attach(_exporter.submit)
            # Registered after the exporter's own handler, so it runs first.
            atexit.register(attempt.finish_open_streams)
        _capture_to(capture)
        options.add_beta, options.recovery = add_beta, recovery


def flush(timeout: float = 10.0) -> bool:
    """Returns True once the spans of all finished calls are exported. It also runs at exit.

    Returns False, without raising, if the collector cannot be reached or `timeout` seconds pass.
    """
    exporter = _exporter
    return exporter is None or exporter.flush(timeout)


def uninstrument() -> None:
    """Exports what is waiting, and leaves the libraries as they were."""
    global _exporter
    with _lock:
        options.add_beta, options.recovery = False, None
        _capture_to(None)
        if _exporter is not None:
            atexit.unregister(attempt.finish_open_streams)
            watching.detach(_exporter.submit)
            _exporter.close()
            _exporter = None


def _capture_to(path: str | os.PathLike[str] | None) -> None:
    global _writer
    if _writer:
        watching.detach(_writer)
        _writer = None
    if path:
        from prefixwatch.collector.captures.writer import CaptureWriter

        _writer = CaptureWriter(path)
        watching.attach(_writer)
