"""Collects the calls that a test makes, and fails it for an edit."""

import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from prefixwatch.auditing.text_report import finding_lines
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.position import Position
from prefixwatch.collector.hook import attempt, watching
from prefixwatch.testing.judge import is_fatal, judge
from prefixwatch.text.findings import printable

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
NO_CALL = (
    "prefixwatch saw no call to Claude, so it checked nothing. It sees what the Anthropic SDK or "
    "boto3 sends from this process. A Mock in place of the client or of `messages.create` sends "
    "nothing: mock the HTTP transport instead, or use a cassette or prefixwatch.simulator."
)


class HistoryError(AssertionError):
    """The calls edited history, or there were none to check."""


class HistoryWarning(UserWarning):
    """The calls lose the model's reasoning in a way that the API allows."""


class Watch:
    def __init__(self) -> None:
        self.calls: dict[Position, Call] = {}

    def start(self) -> None:
        watching.attach(self._add)

    def stop(self) -> None:
        watching.detach(self._add)

    def failure(self, expect_calls: bool = True) -> str:
        """Why the test should fail, or nothing. Lesser faults become warnings."""
        attempt.finish_open_streams()
        calls = self.calls.copy()
        if not calls:
            return NO_CALL if expect_calls else ""
        audit = judge(calls)
        lines = finding_lines(audit, lambda sources: [(x, calls[x]) for x in sources])
        report = printable("\n".join(lines)).rstrip()
        if any(map(is_fatal, audit.findings)):
            return f"These calls edit history, which breaks Claude's thinking blocks.\n\n{report}"
        if report:
            warnings.warn(report, HistoryWarning, stacklevel=2)
        return ""

    def explain(self, error: BaseException) -> None:
        """For a test that failed by itself, perhaps on the very 400 that an edit causes."""
        with warnings.catch_warnings(action="ignore"):
            if failure := self.failure(expect_calls=False):
                error.add_note(f"\nprefixwatch: {failure}")

    def _add(self, call: Call) -> None:
        name = f"call {len(self.calls) + 1}{_caller()}"
        # Threads may count alike, and a second name is better than a lost call.
        copy = replace(call)
        while self.calls.setdefault(Position(name, 0), copy) is not copy:
            name += "'"


@contextmanager
def check_history() -> Iterator[None]:
    """Raises HistoryError if the Claude calls made inside edit history, or if none is made.

    It watches every thread and task, changes no request and exports nothing.
    """
    __tracebackhide__ = True  # pytest then shows the test's line, not this function
    watch = Watch()
    watch.start()
    try:
        yield
    except Exception as error:
        watch.explain(error)
        raise
    else:
        if failure := watch.failure():
            raise HistoryError(failure)
    finally:
        watch.stop()


def _caller() -> str:
    for frame, line in traceback.walk_stack(sys._getframe()):
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if not file.startswith(_LIBRARIES) and not module.startswith("prefixwatch."):
            return f" ({Path(file).name}:{line})"
    return ""
