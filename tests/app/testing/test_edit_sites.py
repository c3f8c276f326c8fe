"""A failing test names the line that made the changed text."""

import copy
import json
import re
import tracemalloc
from pathlib import Path

import pytest

from prefixwatch import HistoryError, check_history
from tests.app.testing.test_check_history import REPLIES, Agent, failure, mocked

TWICE = "[this literal is on two lines]"


def with_an_f_string(agent):
    agent.fields["system"] = f"It is {len(agent.messages)} o'clock."  # here


def with_a_slice_and_a_copy(agent):
    agent.messages[2]["content"] = agent.messages[2]["content"][:4]  # here
    agent.messages = copy.deepcopy(agent.messages)


def through_a_library(agent):
    agent.messages[0]["content"] = json.dumps({"turn": len(agent.messages)})  # here


def with_a_literal(agent):
    agent.messages[2]["content"] = [{"type": "text", "text": "[cleared by the test]"}]  # here


def edited_at(report):
    return re.findall(r"edited at +(\S+):(\d+)", report)


@pytest.mark.parametrize("reply", ["always OK", "fresh signatures"])
@pytest.mark.parametrize(
    "edit", [with_an_f_string, with_a_slice_and_a_copy, through_a_library, with_a_literal]
)
def test_the_line_is_named(edit, reply):
    [(path, line)] = edited_at(failure(mocked(REPLIES[reply]), edit))
    assert path == "tests/app/testing/test_edit_sites.py"
    assert int(line) == edit.__code__.co_firstlineno + 1
    assert Path(__file__).read_text().splitlines()[int(line) - 1].endswith("# here")
    assert not tracemalloc.is_tracing()


@pytest.mark.parametrize(
    "edit",
    [
        lambda agent: agent.messages.__delitem__(slice(2)),
        lambda agent: agent.messages[2].update(content="[this literal is on two lines]"),
    ],
    ids=["a removal", "an ambiguous literal"],
)
def test_no_line_is_guessed(edit):
    assert edited_at(failure(mocked(REPLIES["fresh signatures"]), edit)) == []


def test_without_tracing_only_a_literal_is_found(monkeypatch):
    monkeypatch.setenv("PREFIXWATCH_TRACE_EDITS", "0")
    client = mocked(REPLIES["always OK"])
    assert not edited_at(failure(client, with_an_f_string))
    assert edited_at(failure(client, with_a_literal))


def test_tracing_that_the_user_began_stays_on():
    tracemalloc.start()
    try:
        with pytest.raises(HistoryError, match="edited at"), check_history():  # noqa: PT012
            agent = Agent(mocked(REPLIES["fresh signatures"])).turns(1)
            with_an_f_string(agent)
            agent.turns(1)
        assert tracemalloc.is_tracing()
    finally:
        tracemalloc.stop()
