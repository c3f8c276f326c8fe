"""Each cause, planted in a conversation with the simulator and named by the analysis."""

import pytest

from prefixwatch.simulator import text, thinking, tool_use
from tests.support.findings import audited
from tests.support.simulated import Chat, tool

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def conversation(simulator, **fields):
    """0 user, 1 call, 2 result, 3 answer, 4 user, 5 system, 6 answer, 7 user, 8 answer."""
    system = [text("You are careful.\nToday is 2027-01-01.\nBe brief."), text("House rules.")]
    chat = Chat(simulator, system=system, tools=[tool("search"), tool("fetch")], **fields)
    chat.turn(
        [text("Find the order.")], [thinking(), text("On it."), tool_use("search", query="a")]
    )
    chat.turn(reply=[thinking(), text("Found it.")])
    chat.ask([text("What is this?"), IMAGE, text("<reminder>Be kind.</reminder>")])
    chat.messages.append({"role": "system", "content": [text("The user is on a phone.")]})
    chat.send([thinking(), text("A cat.")])
    chat.turn([text("Thanks.")], [thinking(), text("Welcome.")])
    return chat


def hoist(body):
    body["system"] += body["messages"].pop(5)["content"]


def swap_turns(body):
    messages = body["messages"]
    messages[4:] = messages[7:] + messages[4:7]


def blocks(body, message):
    return body["messages"][message]["content"]


def splice(body, start, stop, *texts):
    roles = ("user", "assistant")
    body["messages"][start:stop] = [
        {"role": roles[at % 2], "content": value} for at, value in enumerate(texts)
    ]


EDITS = [
    ("tool_set_changed", "tools.2", lambda b: b["tools"].append(tool("new"))),
    ("tool_set_changed", "tools.0", lambda b: b["tools"].pop(0)),
    ("tool_set_changed", "tools.1", lambda b: b["tools"][1].update(defer_loading=True)),
    ("tool_schema_changed", "tools.1", lambda b: b["tools"][1].update(description="Other.")),
    ("system_rerendered", "system.1", lambda b: b["system"][1].update(text="New rules.")),
    ("system_rerendered", "system.1", lambda b: b["system"].pop()),
    ("system_rerendered", "system", lambda b: b.update(system="Another prompt.")),
    ("system_message_hoisted", "system.2", hoist),
    ("first_message_rewritten", "messages.0.content.0", lambda b: splice(b, 0, 1, "Other.")),
    ("message_edited", "messages.7.content.0", lambda b: splice(b, 7, 8, "Cheers.")),
    ("rolling_truncation", "messages.0", lambda b: splice(b, 0, 4)),
    ("tail_kept", "messages.0", lambda b: splice(b, 0, 4, "Summary.")),
    ("tail_kept", "messages.0", lambda b: splice(b, 0, 4, "Summary.", "Understood.")),
    ("messages_removed", "messages.4", lambda b: splice(b, 4, 7)),
    ("messages_inserted", "messages.7", lambda b: splice(b, 7, 7, "Aside.", "Noted.")),
    ("messages_reordered", "messages.4", swap_turns),
    ("reminder_stripped", "messages.4.content.2", lambda b: blocks(b, 4).pop()),
    ("reminder_stripped", "messages.5", lambda b: b["messages"].pop(5)),
    ("block_inserted", "messages.2.content.1", lambda b: blocks(b, 2).append(text("Note."))),
    ("media_stripped", "messages.4.content.1", lambda b: blocks(b, 4).pop(1)),
    (
        "tool_results_rewritten",
        "messages.2.content.0",
        lambda b: blocks(b, 2)[0].update(content="[cleared]"),
    ),
    ("tool_use_rewritten", "messages.1.content.2", lambda b: blocks(b, 1)[2].update(input={})),
    ("reply_rewritten", "messages.1.content.1", lambda b: blocks(b, 1).pop(1)),
    ("reply_rewritten", "messages.3.content.1", lambda b: blocks(b, 3)[1].update(text="Done.")),
    ("predecessor_missing", "messages.3.content.0", lambda b: blocks(b, 3).pop(0)),
]

BEHAVIOURS = {
    "dropped": {},
    "rejected": {"betas": ()},
    "allowed": {"model": "claude-fable-5-1", "thinking": {"type": "adaptive"}},
    "unreported": {"model": "claude-fable-5-1", "betas": ()},
}


@pytest.mark.parametrize("outcome", BEHAVIOURS)
@pytest.mark.parametrize(("cause", "place", "edit"), EDITS)
def test_an_edit_is_named_and_placed(simulator, outcome, cause, place, edit):
    simulator.enforced = False
    chat = conversation(simulator, **BEHAVIOURS[outcome])
    edit(chat.body)
    failures = chat.turn().failures

    [mismatch] = audited(simulator).mismatches
    assert (mismatch["cause"], mismatch["first_changed"]) == (cause, place)
    assert (mismatch["outcome"], mismatch["line"]) == (outcome, 5)
    assert (mismatch["block_path"], mismatch["blocks"]) == (failures[0].path, len(failures))
    assert mismatch["fix"]


def test_a_clock_in_system_is_narrowed_to_its_line(simulator):
    chat = conversation(simulator)
    chat.body["system"][0]["text"] = chat.body["system"][0]["text"].replace("01-01", "01-02")
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert mismatch["detail"].startswith("line 2: 47 -> 47 bytes; only digits changed")


def test_several_edits_are_all_listed(simulator):
    chat = conversation(simulator)
    chat.body["tools"].pop()
    blocks(chat.body, 2)[0]["content"] = "[cleared]"
    splice(chat.body, 7, 8, "Cheers.")
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert mismatch["changes"] == ["tools.1", "messages.2.content.0", "messages.7.content.0"]
    assert "fetch" in mismatch["detail"]


def test_an_old_edit_hides_no_new_one(simulator):
    chat = conversation(simulator)
    splice(chat.body, 0, 1, "Other.")
    chat.turns(3)
    blocks(chat.body, 11)[0] = text("Edited.")
    chat.turn()
    *_, before, after = audited(simulator).mismatches
    assert before["changes"] == ["messages.0.content.0"]
    assert after["changes"] == ["messages.0.content.0", "messages.11.content.0"]
    assert after["incident"] == before["incident"]


@pytest.mark.parametrize("outcome", ["dropped", "unreported"])
def test_stale_blocks_are_one_incident_with_a_mismatch_per_request(simulator, outcome):
    simulator.enforced = False
    chat = conversation(simulator, **BEHAVIOURS[outcome])
    splice(chat.body, 0, 4, "Summary.")
    chat.turns(4)
    mismatches = audited(simulator).mismatches
    assert [(m["cause"], m["blocks"]) for m in mismatches] == [("tail_kept", 2)] * 4
    assert len({m["incident"] for m in mismatches}) == 1


def test_swapped_thinking_within_a_reply(simulator):
    chat = Chat(simulator)
    chat.turn(reply=[thinking(), thinking(), text("Done.")])
    content = chat.messages[1]["content"]
    content[:2] = content[1::-1]
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert mismatch["cause"] == "predecessor_reordered"
    assert mismatch["first_changed"] == "messages.1.content.0"


def test_a_filtered_blank_block_between_two_thinking_blocks(simulator):
    chat = Chat(simulator)
    chat.turn(reply=[thinking(), text(""), thinking(), text("Done.")])
    del chat.messages[1]["content"][1]
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert mismatch["cause"] == "reply_rewritten"
    assert mismatch["first_changed"] == "messages.1.content.1"


def test_a_model_switch_says_from_and_to(simulator):
    chat = conversation(simulator)
    chat.body["model"] = "claude-opus-5-5"
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert (mismatch["cause"], mismatch["first_changed"]) == ("model_switched", None)
    assert (mismatch["from"], mismatch["to"]) == ("claude-fable-5-2", "claude-opus-5-5")


def test_the_apis_diagnosis_stands_in_for_an_unseen_producer(simulator):
    chat = conversation(simulator, betas=())
    simulator.captures.clear()
    chat.body["system"] = "Another prompt."
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert (mismatch["cause"], mismatch["first_changed"]) == ("producer_unseen", None)
    assert mismatch["api_cause"] == "system_rerendered"
    assert "Freeze `system`" in mismatch["fix"]


def test_an_edit_that_no_client_sees_is_unexplained(simulator):
    chat = Chat(simulator)
    chat.turn(
        [text("Look."), {"type": "image", "source": {"type": "url", "url": "https://x.test"}}]
    )
    sent = chat.body["system"]
    chat.body["system"] = "Rewritten by a gateway."
    chat.turn()
    simulator.captures[-1]["request"]["body"]["system"] = sent
    [mismatch] = audited(simulator).mismatches
    assert (mismatch["cause"], mismatch["first_changed"]) == ("unexplained", None)
    assert "messages.0.content.1" in mismatch["fix"]
