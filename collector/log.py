"""Logging from inside someone else's application."""

import logging
import signal
import traceback
from types import TracebackType

log = logging.getLogger("prefixwatch")


class Contained:
    """A context in which our own bug costs a span, never the caller's request."""

    def __init__(self) -> None:
        self._reported: set[tuple[str, int]] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception) or _is_from_a_signal_handler(trace):
            return False
        *_, (frame, line) = traceback.walk_tb(trace)
        origin = frame.f_code.co_filename, line
        if origin not in self._reported:
            self._reported.add(origin)
            # An exception's message may quote the prompt.
            log.warning(
                "prefixwatch could not record a call, which went on untouched: %s at %s:%d",
                type(error).__name__,
                *origin,
            )
        return True


def _is_from_a_signal_handler(trace: TracebackType | None) -> bool:
    """Job queues enforce time limits that way, so the exception is the application's own."""
    handlers = map(signal.getsignal, signal.valid_signals())
    # A handler may be a function, a method, a `partial` or an object that can be called.
    called = [getattr(handler, "func", handler) for handler in handlers if callable(handler)]
    code = {getattr(x, "__code__", None) for each in called for x in (each, type(each).__call__)}
    return any(frame.f_code in code for frame, _ in traceback.walk_tb(trace))


contained = Contained()
