"""Logging from inside someone else's application."""

import logging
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
        if not isinstance(error, Exception):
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


contained = Contained()
