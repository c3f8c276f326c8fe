"""The plugin as pytest finds it, through its entry point."""

import pytest

from tests.support.findings import audit_files

AGENT = """
import anthropic, pytest
from prefixwatch.simulator import Simulator

@pytest.fixture
def turn():
    with Simulator().serve() as url:
        client, messages = anthropic.Anthropic(base_url=url, api_key="any"), []

        def turn(system):
            messages.append({"role": "user", "content": "Hi"})
            reply = client.messages.create(
                model="claude-opus-5", max_tokens=9, system=system, messages=messages
            )
            messages.append({"role": "assistant", "content": reply.content})

        turn("Monday")
        yield turn
"""

TESTS = """
@pytest.mark.prefixwatch
def test_marked_and_clean(turn): turn("Monday")

@pytest.mark.prefixwatch
def test_marked_and_editing(turn): turn("Tuesday")

@pytest.mark.prefixwatch
def test_marked_and_silent(): pass

def test_unmarked_and_editing(turn): turn("Tuesday")

@pytest.mark.prefixwatch(False)
def test_left_out(turn): turn("Tuesday")

def test_unrelated(): pass
"""


def failed(result):
    lines = [line for line in result.outlines if line.startswith("FAILED test_")]
    return sorted(line.split("::")[1].split()[0] for line in lines)


@pytest.fixture(autouse=True)
def _one_sdk():
    """Imported before pytester's snapshot of the modules, so that its runs share them."""
    import anthropic  # noqa: F401
    import yaml  # noqa: F401

    import prefixwatch.collector.hook.anthropic_sdk
    import prefixwatch.testing.watch  # noqa: F401


def test_marked_tests_are_watched_with_their_fixtures(pytester):
    pytester.makepyfile(AGENT + TESTS)
    result = pytester.runpytest("--strict-markers")
    assert failed(result) == ["test_marked_and_editing", "test_marked_and_silent"]
    result.stdout.fnmatch_lines(["*system_rerendered*", "*-Monday", "*+Tuesday", "*saw no call*"])


def test_the_option_watches_every_test_also_under_xdist(pytester):
    pytester.makepyfile(AGENT + TESTS)
    result = pytester.runpytest_subprocess("--prefixwatch", "-n", "1")
    assert failed(result) == [
        *("test_marked_and_editing", "test_marked_and_silent", "test_unmarked_and_editing")
    ]
    result.stdout.fnmatch_lines(["prefixwatch checked 6 calls in 3 of 6 tests"])


def test_a_test_that_fails_by_itself_gets_the_report_also_under_unittest(pytester):
    pytester.makepyfile(f"""{AGENT}
import unittest

@pytest.mark.prefixwatch
class TestCase(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def _edit(self, turn): turn("Tuesday")

    def test_it(self): raise KeyError

@pytest.mark.prefixwatch
def test_plain(turn): turn("Friday"); raise KeyError
""")
    result = pytester.runpytest()
    result.stdout.fnmatch_lines(["E *KeyError", "E *+Tuesday", "E *KeyError", "E *+Friday"])


def test_a_run_that_sees_no_call_at_all_fails(pytester):
    pytester.makepyfile("def test_unrelated(): pass")
    result = pytester.runpytest("--prefixwatch")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*saw no call*"])


def test_with_pytest_recording_whose_cassette_audit_reads(pytester):
    test = "@pytest.mark.vcr\n@pytest.mark.prefixwatch\ndef test_it(turn): turn('Tuesday')"
    pytester.makepyfile(AGENT + test)
    assert failed(pytester.runpytest("--record-mode=once")) == ["test_it"]
    found = audit_files(pytester.path / "cassettes")
    assert [warning["cause"] for warning in found.warnings] == ["system_rerendered"]


def test_unasked_it_imports_nothing(pytester):
    pytester.makepyfile("""
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.startswith(("prefixwatch", "anthropic"))}
            assert ours == {"prefixwatch", "prefixwatch.pytest_plugin"}
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_a_wider_fixture_counts_for_every_test_that_uses_it(pytester):
    pytester.makepyfile("""
        import anthropic, pytest
        from prefixwatch.simulator import Simulator

        pytestmark = pytest.mark.prefixwatch
        HI = {"role": "user", "content": "Hi"}

        @pytest.fixture(scope="module")
        def turn():
            with Simulator(enforced=False).serve() as url:
                create = anthropic.Anthropic(base_url=url, api_key="any").messages.create
                fields = {"model": "claude-sonnet-5-5", "max_tokens": 9}
                reply = create(**fields, system="Monday", messages=[HI])
                history = [HI, {"role": "assistant", "content": reply.content}, HI]
                yield lambda system: create(**fields, system=system, messages=history)

        def test_clean(turn): turn("Monday")
        def test_editing(turn): turn("Tuesday")
        def test_clean_again(turn): turn("Monday")
        def test_only_the_fixture_calls(turn): pass
    """)
    assert failed(pytester.runpytest()) == ["test_editing"]


def test_pytest_fail_gets_the_report(pytester):
    pytester.makepyfile(AGENT + "def test_it(turn): turn('Friday'); pytest.fail('mine')")
    pytester.runpytest("--prefixwatch").stdout.fnmatch_lines(["E *mine", "E *+Friday"])


def test_a_mock_of_sleep_is_not_called(pytester):
    pytester.makepyfile(f"""{AGENT}
def test_it(turn, monkeypatch): monkeypatch.setattr("time.sleep", lambda _: 1 / 0)
""")
    pytester.runpytest("--prefixwatch").assert_outcomes(passed=1)


def test_subtests_are_not_counted_as_tests(pytester):
    pytester.makepyfile(f"""{AGENT}
def test_it(turn, subtests):
    with subtests.test(): turn("Monday")
""")
    result = pytester.runpytest("--prefixwatch")
    result.stdout.fnmatch_lines(["prefixwatch checked 2 calls in 1 of 1 tests"])
