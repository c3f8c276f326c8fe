"""Turns the hook on and off, and joins it to an exporter."""

import os
import threading
from datetime import date

from opentelemetry.trace import TracerProvider

from prefixwatch.collector.export.exporter import Exporter
from prefixwatch.collector.hook import attempt, watching
from prefixwatch.collector.hook.endings import Endings
from prefixwatch.collector.hook.options import options
from prefixwatch.collector.rewrite.recovery import Recovery
from prefixwatch.core import settings

_lock = threading.RLock()
_endings: Endings | None = None
_settings: object = None
_writers: list[attempt.Observer] = []


def instrument(
    *,
    add_beta: bool = False,
    recover: bool = False,
    recover_until: date | str | None = None,
    capture: str | os.PathLike[str] | None = None,
    keep_text: str | os.PathLike[str] | None = None,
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
        keep_text: Keep the full text of each call that edits history, and of the call that it
            contradicts, in this folder, for `prefixwatch explain`. Unset, it is
            `PREFIXWATCH_KEEP_TEXT`.
        tracer_provider: Make spans with this provider, instead of sending them to
            `PREFIXWATCH_ENDPOINT`.

    Calling it again replaces the settings, and never doubles the spans.
    """
    global _endings, _settings
    recovery = Recovery(recover_until) if recover or recover_until else None
    environment = {k: v for k, v in os.environ.items() if k.startswith(("OTEL_", "PREFIXWATCH_"))}
    with _lock:
        if options.exporter is None or _settings != (tracer_provider, environment):
            _turn_off()
            options.exporter, _settings = Exporter(tracer_provider), (tracer_provider, environment)
            watching.attach(options.exporter.submit)
            _endings = Endings(_finish, _finish_at_exit)
        if keep_text is None:
            keep_text = settings.read("KEEP_TEXT")
        _write_text_to(capture, keep_text)
        options.add_beta, options.recovery = add_beta, recovery


def flush(timeout: float = 10.0) -> bool:
    """Waits until the spans of all finished calls are delivered. No program needs to call it.

    Returns False, without raising, if a span has been lost since the last flush, if the collector
    cannot be reached, or if `timeout` seconds pass.
    """
    exporter = options.exporter
    return exporter is None or exporter.flush(timeout)


def uninstrument() -> None:
    """Exports what is waiting, and leaves the libraries as they were."""
    if options.exporter:
        attempt.finish_open_streams()
    _turn_off()


def _turn_off() -> None:
    with _lock:
        options.add_beta, options.recovery = False, None
        _write_text_to(None, None)
        if options.exporter and _endings:
            watching.detach(options.exporter.submit)
            options.exporter.close()
            options.exporter = None
            _endings.undo()


def _finish() -> None:
    attempt.finish_open_streams()
    if exporter := options.exporter:
        exporter.finish()


def _finish_at_exit() -> None:
    if exporter := options.exporter:
        exporter.exiting = True
    _finish()


def _write_text_to(
    capture: str | os.PathLike[str] | None, keep_text: str | os.PathLike[str] | None
) -> None:
    while _writers:
        watching.detach(_writers.pop())
    if capture:
        from prefixwatch.collector.captures.writer import CaptureWriter

        _attach_writer(CaptureWriter(capture))
    if keep_text:
        from prefixwatch.collector.hook.kept import TextKeeper

        _attach_writer(TextKeeper(keep_text))


def _attach_writer(writer: attempt.Observer) -> None:
    watching.attach(writer)
    _writers.append(writer)
