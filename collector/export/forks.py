"""Keeps a fork out of work that holds locks, which would stay held in the child for good."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_GATE_SECONDS = 10

_gate = threading.RLock()
"""Held during a fork, so that no such work begins."""
_work: dict[object, tuple[int, float]] = {}
"""Each one's thread, and the time until which a fork waits for it."""


@contextmanager
def held_back(seconds: float) -> Iterator[None]:
    """A fork on another thread waits until the block ends, or has run for this long."""
    key = object()
    try:
        with _gate:
            # Greenlets share this id. They need no wait, as none runs while another forks.
            _work[key] = threading.get_native_id(), time.monotonic() + seconds
        yield
    finally:
        _work.pop(key, None)


def _before() -> None:
    _gate.acquire(timeout=_GATE_SECONDS)
    for key, (thread, deadline) in _work.copy().items():
        while thread != threading.get_native_id() and key in _work and time.monotonic() < deadline:
            time.sleep(0.001)


def _in_parent() -> None:
    with suppress(RuntimeError):  # The wait for it may have timed out.
        _gate.release()


def _in_child() -> None:
    global _gate
    _gate = threading.RLock()
    _work.clear()


if sys.platform != "win32":
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
