"""Collects the calls that a test makes, and fails it for an edit."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from prefixwatch.auditing.audit import Audit
from prefixwatch.auditing.text_diff import value_at, whole_content
from prefixwatch.auditing.text_report import finding_lines
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.position import Position
from prefixwatch.collector.hook import attempt, watching
from prefixwatch.testing.edit_sites import EditSites
from prefixwatch.testing.judge import is_fatal, judge
from prefixwatch.text.findings import printable

MAX_EDIT_SITES = 10
NO_CALL = (
    "prefixwatch saw no call to Claude, so it checked nothing. It sees what the Anthropic SDK, "
    "LiteLLM or boto3 sends from this process. A Mock in place of the client or of its methods "
    "sends nothing: mock the HTTP transport instead, or use a cassette or prefixwatch.simulator."
)


class HistoryError(AssertionError):
    """The calls edited history, or there were none to check."""


class HistoryWarning(UserWarning):
    """The calls lose the model's reasoning in a way that the API allows."""


class Watch:
    def __init__(self) -> None:
        self.calls: dict[Position, Call] = {}
        self._edit_sites = EditSites()

    def start(self) -> None:
        watching.attach(self._add)
        self._edit_sites.start()

    def stop(self) -> None:
        self._edit_sites.stop()
        watching.detach(self._add)

    def inherit(self, fixture: str, calls: list[Call]) -> None:
        """Puts first the calls that a fixture made while an earlier test was watched."""
        named = {Position(f"call {n} of {fixture}", 0): call for n, call in enumerate(calls, 1)}
        self.calls = named | self.calls

    def failure(self, expect_calls: bool = True) -> str:
        """Why the test should fail, or nothing. Lesser faults become warnings."""
        attempt.finish_open_streams()
        self._edit_sites.stop_tracing()
        calls = self.calls.copy()
        if not calls:
            return NO_CALL if expect_calls else ""
        audit = judge(calls)
        self._find_edit_sites(audit, calls)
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
            failure = self.failure(expect_calls=False)
            if failure and failure != str(error):
                error.add_note(f"\nprefixwatch: {failure}")

    def _find_edit_sites(self, audit: Audit, calls: dict[Position, Call]) -> None:
        for (failing, mismatch), *_ in audit.incidents()[:MAX_EDIT_SITES]:
            change = next((x for x in mismatch.edits if x.path == mismatch.first_changed), None)
            if change and not change.removed and (producer := audit.producer(mismatch)):
                before = value_at(whole_content(calls[producer]), change.produced_path)
                after = value_at(whole_content(calls[failing]), change.path)
                mismatch.edit_site = self._edit_sites.find(calls[failing], before, after)

    def _add(self, call: Call) -> None:
        self._edit_sites.start_tracing()
        line = call.call_site.partition(" in ")[0].rpartition("/")[2]
        name = f"call {len(self.calls) + 1}" + (line and f" ({line})")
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
