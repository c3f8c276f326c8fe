"""Background threads that also behave where gevent has made every thread a greenlet."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

PREFIX = "prefixwatch-"

_Result = TypeVar("_Result")
_greenlets: set[Any] = set()


def in_background(work: Callable[[], None], name: str) -> bool:
    """False if no thread could start, as in Python 3.12 once it is exiting."""
    process = os.getpid()

    def run() -> None:
        greenlets = {gevent.getcurrent()} if (gevent := _gevent()) else set()
        _greenlets.update(greenlets)
        try:
            work()
        finally:
            _greenlets.difference_update(greenlets)
            # `threading` forgets a greenlet at a fork, and would print an error if it then ended.
            while os.getpid() != process:
                with suppress(BaseException):
                    threading.Event().wait()

    with suppress(RuntimeError):
        threading.Thread(target=run, name=PREFIX + name, daemon=True).start()
        return True
    return False


def stop_inherited() -> None:
    """A greenlet outlives a fork, and would read the answer to its parent's export."""
    while _greenlets:
        sys.modules["gevent"].kill(_greenlets.pop())


def blocking(work: Callable[[], _Result]) -> _Result:
    """For work that blocks in C, which on a greenlet would stop the whole application."""
    result: _Result = gevent.get_hub().threadpool.apply(work) if (gevent := _gevent()) else work()
    return result


def _gevent() -> Any:
    """The module, if it has patched `threading`."""
    monkey = sys.modules.get("gevent.monkey")
    return sys.modules["gevent"] if monkey and monkey.is_module_patched("threading") else None
