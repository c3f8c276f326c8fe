"""The pytest plugin. Every run loads it, so it imports nothing until a test is to be watched."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, TypeAlias

import pytest

if TYPE_CHECKING:
    from prefixwatch.collector.call import Call
    from prefixwatch.testing.watch import Watch

_WATCH: "pytest.StashKey[Watch]" = pytest.StashKey()
_Shared: TypeAlias = "dict[pytest.FixtureDef[Any], tuple[Watch, list[Call]]]"
_SHARED: "pytest.StashKey[_Shared]" = pytest.StashKey()
"""The calls of each fixture that outlives a test, and the watch that saw them."""
_CALLS = "prefixwatch_calls"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("prefixwatch").addoption(
        "--prefixwatch",
        action="store_true",
        help="Fail any test whose calls to Claude edit history.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "prefixwatch(enabled=True): fail this test if its calls to Claude edit history, or if it "
        "makes none. With False, leave it out of --prefixwatch.",
    )
    if config.getoption("prefixwatch") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Summary())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """From before the fixtures, which may begin the conversation."""
    if marker := item.get_closest_marker("prefixwatch"):
        enabled = marker.args[0] if marker.args else marker.kwargs.get("enabled", True)
    else:
        enabled = item.config.getoption("prefixwatch")
    if not enabled:
        return (yield)
    from prefixwatch.testing.watch import Watch

    watch = item.stash[_WATCH] = item.config.stash[_WATCH] = Watch()
    watch.start()
    yield
    for fixture, (seen_by, calls) in reversed(item.config.stash.get(_SHARED, {}).items()):
        if seen_by is not watch and fixture.argname in getattr(item, "fixturenames", ()):
            watch.inherit(fixture.argname, calls)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    watch = request.config.stash.get(_WATCH, None)
    if not watch or fixturedef.scope == "function":
        return (yield)
    before = len(watch.calls)
    value = yield
    if calls := list(watch.calls.values())[before:]:
        shared = request.config.stash.setdefault(_SHARED, {})
        shared[fixturedef] = watch, calls
        request.addfinalizer(lambda: shared.pop(fixturedef))
    return value


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if watch := item.stash.get(_WATCH, None):
        marked = item.get_closest_marker("prefixwatch") is not None
        if failure := watch.failure(expect_calls=marked):
            pytest.fail(failure, pytrace=False)


def pytest_runtest_makereport(item: pytest.Item, call: "pytest.CallInfo[None]") -> None:
    """Only here does the error of a unittest case show."""
    if not (watch := item.stash.get(_WATCH, None)):
        return
    if call.excinfo and isinstance(call.excinfo.value, Exception | pytest.fail.Exception):
        watch.explain(call.excinfo.value)
    if call.when == "call" and watch.calls:
        item.user_properties.append((_CALLS, len(watch.calls)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    try:
        return (yield)
    finally:
        if watch := item.stash.get(_WATCH, None):
            watch.stop()
            del item.stash[_WATCH], item.config.stash[_WATCH]


class _Summary:
    """Counts from the reports, which also come from xdist's workers."""

    def __init__(self) -> None:
        self.calls: list[int] = []
        """Of each test that ran."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A subtest's report has a `context`, and repeats the calls of its test.
        if report.when == "call" and not report.skipped and not hasattr(report, "context"):
            self.calls.append(int(str(dict(report.user_properties).get(_CALLS, 0))))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.calls and not any(self.calls) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if any(self.calls):
            tests = f"{sum(map(bool, self.calls))} of {len(self.calls)} tests"
            terminalreporter.write_line(f"prefixwatch checked {sum(self.calls)} calls in {tests}")
        elif self.calls:
            from prefixwatch.testing.watch import NO_CALL

            terminalreporter.write_line(f"FAILED {NO_CALL}", red=True)
