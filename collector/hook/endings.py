"""Runs one function before the process ends itself, in any of the ways that Python has.

`atexit` covers only one. RQ, Celery and `multiprocessing` end their children with `os._exit`,
uvicorn raises SIGTERM again once it has drained, and reloaders call `exec`.
"""

import atexit
import os
import signal
from collections.abc import Callable
from functools import partial
from typing import Any

from prefixwatch.collector.hook.patch import Method, Patches

_FATAL = {
    getattr(signal, name, None)
    for name in ("SIGABRT", "SIGHUP", "SIGINT", "SIGKILL", "SIGQUIT", "SIGTERM")
}


def _is_fatal(number: int) -> bool:
    return number in _FATAL and signal.getsignal(number) in (signal.SIG_DFL, None)


# Each function, and whether a call with these arguments ends the process.
_ENDINGS: list[tuple[Any, str, Callable[..., bool]]] = [
    (os, "_exit", lambda *_: True),
    (os, "abort", lambda *_: True),
    (os, "execv", lambda *_: True),
    (os, "execve", lambda *_: True),
    (os, "kill", lambda pid=None, number=0, *_: pid in (0, os.getpid()) and _is_fatal(number)),
    (signal, "raise_signal", lambda number=0, *_: _is_fatal(number)),
]


class Endings:
    def __init__(self, last_words: Callable[[], None], at_exit: Callable[[], None]) -> None:
        """Neither may raise. `at_exit` is for the ordinary end, when other handlers still run."""
        self._last_words: Callable[[], None] | None = last_words
        self._at_exit = at_exit
        self._patches = Patches()
        for module, name, ends in _ENDINGS:
            self._patches.wrap(module, name, partial(self._wrap, ends))
            getattr(module, name).__module__ = module.__name__  # Pickle will look for it there.
        # Handlers run last in, first out, so this precedes the shutdown of a given provider.
        atexit.register(at_exit)

    def undo(self) -> None:
        self._last_words = None
        atexit.unregister(self._at_exit)
        self._patches.undo()

    def _wrap(self, ends: Callable[..., bool], original: Method) -> Method:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                if self._last_words and ends(*args):
                    self._last_words()
            finally:
                # Even if a signal handler raises meanwhile, the process must end as it was told to.
                result = original(*args, **kwargs)
            return result

        return wrapper
