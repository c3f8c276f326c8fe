"""Finds the line of the application that made the changed text of an edit.

`tracemalloc` knows where each string was allocated, and a client passes a request's strings on
without copying them. A literal is never allocated, so that is looked for in the source.
"""

import ast
import sys
import tracemalloc
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from time import sleep  # a test may mock `time.sleep`
from types import FrameType

from prefixwatch.collector.call import Call
from prefixwatch.collector.hook import attempt, source_files
from prefixwatch.collector.hook.source_files import SourceFile
from prefixwatch.core import settings

TRACED_FRAMES = 4
"""Enough to get from inside `json` or `re` to their caller. Each one slows the test."""

# What the clients call the parts of a request.
_ARGUMENTS = ("body", "api_params", "messages", "system", "tools", "optional_params")


class EditSites:
    def __init__(self) -> None:
        self._allocated: dict[str, dict[str, tracemalloc.Traceback]] = {}
        self._began_tracing = False

    def start(self) -> None:
        attempt.begin_observers.append(self._note_strings)

    def stop(self) -> None:
        attempt.begin_observers.remove(self._note_strings)
        self.stop_tracing()

    def start_tracing(self) -> None:
        """An edit comes after a first call, so imports and fixtures need not be slowed."""
        if not tracemalloc.is_tracing() and settings.switch("TRACE_EDITS") is not False:
            self._began_tracing = True
            tracemalloc.start(TRACED_FRAMES)

    def stop_tracing(self) -> None:
        if self._began_tracing:
            self._began_tracing = False
            # Before Python 3.12.9, `stop` crashes a thread that is waiting for the GIL in order to
            # allocate, as one inside zlib may be. So let any such thread go first.
            sleep(0.001)
            tracemalloc.stop()

    def find(self, call: Call, before: object, after: object) -> str:
        """Such as `support/agent.py:12`, for a part of `call` that was `before` and is `after`."""
        old = set(strings_in([before]))
        new = [text for text in strings_in([after]) if text not in old]
        allocated = self._allocated.get(call.span_id, {})
        files = _loaded_files()
        for text in new:
            if text in allocated and (site := _allocation_site(allocated[text], files)):
                return site
        # Short literals, such as the type of a block, say nothing of who made the edit.
        return _literal_site(max(new, key=len), files) if new else ""

    def _note_strings(self, call: Call) -> None:
        if tracemalloc.is_tracing():
            self._allocated[call.span_id] = {
                text: traceback
                for text in strings_in(_arguments(sys._getframe()))
                if (traceback := tracemalloc.get_object_traceback(text))
            }


def strings_in(values: Iterable[object]) -> Iterator[str]:
    waiting, seen = list(values), set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            waiting += reversed(list(value.values() if isinstance(value, dict) else value))


def _arguments(frame: FrameType | None) -> Iterator[object]:
    while frame is not None:
        if names := [name for name in _ARGUMENTS if name in frame.f_code.co_varnames]:
            yield from map(frame.f_locals.get, names)
        frame = frame.f_back


def _loaded_files() -> dict[str, SourceFile]:
    spaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return {
        name: source_files.known.get(name) or source_files.source_file(name, space)
        for space in spaces
        if isinstance(name := space.get("__file__"), str) and name.endswith(".py")
    }


def _allocation_site(traceback: tracemalloc.Traceback, files: dict[str, SourceFile]) -> str:
    for frame in reversed(traceback):
        path, framework = files.get(frame.filename) or SourceFile()
        if path or framework:
            return path and f"{path}:{frame.lineno}"
    return ""


def _literal_site(text: str, files: dict[str, SourceFile]) -> str:
    """Empty unless exactly one line of the application has it."""
    # Parsing is slow, so a file must first show a word that no escape can have changed.
    word = max((x for x in text.split() if x.isascii() and x.isalnum()), key=len, default="")
    sites: set[str] = set()
    for name, (path, _) in files.items():
        with suppress(OSError, SyntaxError, ValueError):
            if path and word.encode() in (source := Path(name).read_bytes()):
                literals = (x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.Constant))
                sites.update(f"{path}:{x.lineno}" for x in literals if x.value == text)
    return sites.pop() if len(sites) == 1 else ""
