"""Faults that are not mismatches."""

import pytest

from prefixwatch.simulator import text
from tests.support.findings import audited
from tests.support.simulated import DROP_BLOCK, Chat, strip_thinking, tool


def kinds(simulator):
    found = audited(simulator)
    return [(warning["kind"], warning["line"]) for warning in found.warnings]


@pytest.mark.parametrize("tools", [[], [tool("search")]])
def test_a_serializer_that_drops_thinking(simulator, tools):
    chat = Chat(simulator, tools=tools).turns(1)
    strip_thinking(chat)
    chat.turn()
    assert kinds(simulator) == [("thinking_stripped", 2)]
    assert audited(simulator).mismatches == []


@pytest.mark.parametrize("tools", [[], [tool("search")]])
def test_following_the_fix_for_tail_kept_raises_nothing(simulator, tools):
    chat = Chat(simulator, tools=tools).turns(3)
    chat.messages[:4] = [{"role": "user", "content": [text("Summary")]}]
    strip_thinking(chat)
    chat.turns(3)
    found = audited(simulator)
    assert (found.mismatches, found.warnings) == ([], [])


def test_stripping_after_another_edit_is_told_to_undo_the_edit_first(simulator):
    chat = Chat(simulator, tools=[tool("search")]).turns(1)
    chat.body["system"] = "Another prompt."
    strip_thinking(chat)
    chat.turn()
    [warning] = audited(simulator).warnings
    assert (warning["kind"], warning["cause"]) == ("thinking_stripped", "system_rerendered")
    assert warning["fix"].startswith("Freeze `system`")


def test_stripping_after_a_400_is_one_incident_and_no_warning(simulator):
    chat = Chat(simulator, betas=(), tools=[tool("search")]).turns(1)
    chat.body["system"] = "Another prompt."
    assert chat.turn().status == 400
    strip_thinking(chat)
    assert chat.send().status == 200
    chat.turn()
    assert kinds(simulator) == []
    assert [mismatch["line"] for mismatch in audited(simulator).mismatches] == [2]


@pytest.mark.parametrize(
    ("kind", "field"), [("signature_corrupted", "signature"), ("thinking_modified", "thinking")]
)
def test_an_altered_thinking_block(simulator, kind, field):
    chat = Chat(simulator).turns(1)
    block = chat.messages[1]["content"][0]
    block[field] = block[field][:20] + "x"
    chat.turn()
    assert kinds(simulator) == [(kind, 2)]


def test_block_binding_without_its_beta(simulator):
    Chat(simulator, betas=(), thinking=DROP_BLOCK).turn()
    assert kinds(simulator) == [("beta_missing", 1)]


@pytest.mark.parametrize(
    ("model", "expected"), [("claude-opus-5", [("latent_mismatch", 2)]), ("claude-new-9", [])]
)
def test_an_edit_on_a_model_that_does_not_check(simulator, model, expected):
    chat = Chat(simulator, model=model, betas=()).turns(1)
    chat.body["system"] = "Another prompt."
    chat.turns(3)
    assert kinds(simulator) == expected
    assert audited(simulator).mismatches == []
