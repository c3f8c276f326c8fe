"""Thinking that goes to another model, account or agent."""

import pytest

from prefixwatch.simulator import text, thinking
from tests.support.agents.edit_table import user
from tests.support.findings import audited
from tests.support.simulated import Chat, strip_thinking, tool

SUPPORT = "You help customers.\nBe brief.\nNever guess.\nIt is 10:04."


def found(simulator):
    result = audited(simulator)
    assert result.warnings == []
    return [(m["line"], m["cause"], m["outcome"], m["blocks"]) for m in result.mismatches]


@pytest.mark.parametrize("model", ["claude-opus-5-5", "claude-opus-4-8"])
def test_a_model_switch_is_inferred_until_it_is_undone(simulator, model):
    chat = Chat(simulator, betas=()).turns(2)
    chat.body["model"] = model
    chat.turn(reply=[text("Without thinking.")])
    chat.turn(reply=[text("Again.")])
    chat.body["model"] = "claude-fable-5-2"
    chat.turns(2)
    assert found(simulator) == [(line, "model_switched", "unreported", 2) for line in (3, 4)]


@pytest.mark.parametrize("model", ["claude-fable-5-2", "claude-opus-5-6", "my-deployment"])
def test_no_switch_is_inferred_to_a_model_that_may_read_it(simulator, model):
    chat = Chat(simulator, betas=(), model="claude-fable-5-1").turns(1)
    chat.body["model"] = model
    chat.turn()
    assert found(simulator) == []


@pytest.mark.parametrize(
    ("model", "lines"), [("claude-fable-5-2", [2, 3]), ("claude-fable-5-1", [])]
)
def test_an_account_switch_is_inferred_where_it_matters(simulator, model, lines):
    chat = Chat(simulator, betas=(), model=model).turns(1)
    chat.api_key = "sk-ant-another"
    chat.turns(2)
    assert found(simulator) == [(line, "organization_switched", "unreported", 1) for line in lines]


def agent(simulator, *names, system=SUPPORT):
    chat = Chat(simulator, system=system, tools=[tool(name) for name in names])
    chat.turn(reply=[thinking(), text("Let me see what I can do for you.")])
    return chat


CROSSINGS = [
    (["lookup", "transfer_to_billing"], ["lookup"], SUPPORT.replace("help", "bill")),
    (["search", "fetch"], [], "Summarize this."),
    (["search", "fetch"], ["refund"], "You give refunds."),
    ([], ["noop"], "Summarize this."),
]


@pytest.mark.parametrize("strips", [False, True])
@pytest.mark.parametrize(("before", "after", "system"), CROSSINGS)
def test_another_agent_and_its_fix(simulator, before, after, system, strips):
    chat = agent(simulator, *before)
    chat.body |= {"system": system, "tools": [tool(name) for name in after]}
    if strips:
        strip_thinking(chat)
    chat.turn()
    assert found(simulator) == ([] if strips else [(2, "agent_switched", "dropped", 1)])


def test_a_summarizers_thinking_in_the_main_conversation(simulator):
    summary = agent(simulator, system=[]).messages[1]
    Chat(simulator, messages=[user("What happened so far?"), summary]).turn()
    assert found(simulator) == [(2, "agent_switched", "dropped", 1)]


@pytest.mark.parametrize(
    ("after", "system"),
    [
        (["search", "fetch", "a", "b", "c"], "A prompt written anew."),
        (["refund"], SUPPORT.replace("Be brief", "Be kind")),
    ],
)
def test_a_deploy_that_changes_both_is_still_the_same_agent(simulator, after, system):
    chat = agent(simulator, "search", "fetch")
    chat.body |= {"system": system, "tools": [tool(name) for name in after]}
    chat.turn()
    assert found(simulator) == [(2, "tool_set_changed", "dropped", 1)]
