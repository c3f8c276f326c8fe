"""Runs one function before the process ends itself, in any of the ways that Python has.

`atexit` covers only one. RQ, Celery and `multiprocessing` end their children with `os._exit`,
uvicorn raises SIGTERM again once it has drained, and reloaders call `exec`.
"""

import atexit
import os
import signal
from collections.abc import Callable
from functools import wraps
from typing import Any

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
        self._wrapped = [self._wrap(*ending) for ending in _ENDINGS]
        # Handlers run last in, first out, so this precedes the shutdown of a given provider.
        atexit.register(at_exit)

    def undo(self) -> None:
        """A wrapper that someone has since wrapped stays, and passes calls straight through."""
        self._last_words = None
        atexit.unregister(self._at_exit)
        for module, name, wrapper in self._wrapped:
            if getattr(module, name) is wrapper:
                setattr(module, name, wrapper.__wrapped__)

    def _wrap(self, module: Any, name: str, ends: Callable[..., bool]) -> tuple[Any, str, Any]:
        original = getattr(module, name)

        @wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                if self._last_words and ends(*args):
                    self._last_words()
            finally:
                # Even if a signal handler raises meanwhile, the process must end as it was told to.
                result = original(*args, **kwargs)
            return result

        wrapper.__module__ = module.__name__  # where pickle will look for it
        setattr(module, name, wrapper)
        return module, name, wrapper
