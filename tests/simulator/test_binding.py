import pytest

from prefixwatch.simulator import (
    Account,
    Reply,
    Simulator,
    redacted_thinking,
    text,
    thinking,
    tool_use,
)
from tests.support.agents.edit_table import EDITS, HARMLESS, rich_chat
from tests.support.simulated import MODEL, Chat, tool

PREFIX = "prefix_binding_mismatch"


def failed(response):
    return [failure.path for failure in response.failures]


def reasons(response):
    return {failure.reason for failure in response.failures}


def error(response):
    assert response.status == 400
    return response.json()["error"]["message"]


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_change(simulator, name):
    chat = rich_chat(simulator)
    HARMLESS[name](chat.body)
    assert chat.post().json()["input_transformations"] == []


@pytest.mark.parametrize("name", EDITS)
def test_edit(simulator, name):
    chat = rich_chat(simulator)
    EDITS[name].apply(chat.body)
    assert chat.post().json()["input_transformations"][0] == {
        "type": "thinking_dropped",
        "path": EDITS[name].block_path,
        "reason": PREFIX,
    }


def test_stale_blocks_fail_again_and_new_ones_pass(simulator):
    chat = Chat(simulator).turns(2)
    chat.body["system"] = "New"
    for _ in range(3):
        assert failed(chat.turn()) == ["messages.1.content.0", "messages.3.content.0"]


def test_a_restored_block_breaks_those_made_in_its_absence(simulator):
    chat = Chat(simulator).turns(1)
    removed = chat.messages[1]["content"].pop(0)
    chat.turn()
    chat.messages[1]["content"].insert(0, removed)
    assert failed(chat.turn()) == ["messages.3.content.0"]


def test_a_failure_takes_the_rest_of_its_group(simulator):
    chat = Chat(simulator).turns(2)
    chat.turn(reply=[thinking(), redacted_thinking(), text("a"), thinking(), text("b")])
    del chat.messages[3]["content"][0]
    assert failed(chat.turn()) == ["messages.5.content.0", "messages.5.content.1"]


def test_blank_text_counts_between_thinking_blocks(simulator):
    chat = Chat(simulator)
    chat.turn(reply=[thinking(), text(""), thinking(), text("a")])
    del chat.messages[1]["content"][1]
    assert failed(chat.turn()) == ["messages.1.content.1"]


@pytest.mark.parametrize(
    ("model", "enforced", "outcomes"),
    [
        ("claude-fable-5-2", False, ["rejected"]),
        ("claude-fable-5-1", True, ["rejected"]),
        ("claude-fable-5-1", False, ["allowed"]),
        ("claude-opus-5", True, []),
    ],
)
def test_unset_behavior_depends_on_model_and_account(model, enforced, outcomes):
    chat = Chat(Simulator(enforced=enforced), model=model, betas=()).turns(1)
    chat.body["system"] = "New"
    response = chat.turn()
    assert [failure.outcome for failure in response.failures] == outcomes
    assert (response.status == 400) == (outcomes == ["rejected"])
    assert "input_transformations" not in response.json()


def test_the_400_folds_its_index_and_gives_a_diagnosis(simulator):
    chat = Chat(simulator, betas=())
    chat.ask("One")
    chat.messages.append({"role": "system", "content": "Be brief"})
    chat.send()
    chat.messages[1]["content"] = "Be long"
    response = chat.turn()
    assert failed(response) == ["messages.2.content.0"]
    assert error(response).startswith("messages.1.content.0: Invalid `signature` in `thinking`")
    assert "That setting requires" in error(response)
    assert error(response).endswith("first at `messages.0.content.1`.")
    assert "kind=blocks_modified" in response.headers["anthropic-thinking-prefix-mismatch"]
    assert chat.post(path="/v1/messages/count_tokens").status == 400


def test_reasons_have_a_precedence(simulator):
    chat = Chat(simulator).turns(1)
    chat.ask()
    chat.body["system"] = "New"
    assert reasons(chat.post()) == {PREFIX}
    chat.body["model"] = "claude-opus-5-5"
    assert reasons(chat.post()) == {"model_binding_mismatch"}
    chat.headers["anthropic-user-profile-id"] = "uprof_2"
    assert reasons(chat.post()) == {"end_user_binding_mismatch"}
    chat.api_key = "another"
    assert reasons(chat.post()) == {"organization_binding_mismatch"}


def test_two_keys_of_one_organization_share_blocks(simulator):
    simulator.accounts = {"a": Account("org"), "b": Account("org", "wrkspc_2")}
    chat = Chat(simulator, api_key="a").turns(1)
    chat.api_key = "b"
    assert failed(chat.turn()) == []


def test_blocks_work_again_after_switching_back(simulator):
    chat = Chat(simulator).turns(1)
    chat.body["model"] = "claude-opus-5-5"
    assert failed(chat.turn()) == ["messages.1.content.0"]
    chat.body["model"] = "claude-fable-5-2"
    assert failed(chat.turn()) == []


@pytest.mark.parametrize(
    ("field", "ending"),
    [("signature", "Invalid `signature` in `thinking` block"), ("thinking", "original response.")],
)
def test_an_altered_block_is_another_error(simulator, field, ending):
    chat = Chat(simulator).turns(1)
    chat.messages[1]["content"][0][field] += "x"
    assert error(chat.turn()).endswith(ending)


def test_block_binding_needs_the_beta(simulator):
    chat = Chat(simulator)
    chat.betas = []
    assert error(chat.turn()) == "thinking.adaptive.block_binding: Extra inputs are not permitted"


def test_a_deferred_tool_counts_once_referenced(simulator):
    chat = Chat(simulator, tools=[tool("late", defer_loading=True)]).turns(1)
    chat.ask()
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "late"}}
    chat.messages.append({"role": "system", "content": [addition]})
    chat.send()
    chat.body["tools"][0]["description"] = "Reworded"
    assert failed(chat.turn()) == ["messages.4.content.0"]


def test_threshold_compaction_compares_from_its_block(simulator):
    chat = Chat(simulator).turns(2)
    edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 1}}
    chat.body["context_management"] = {"edits": [edit]}
    usage = chat.turn().message["usage"]
    assert [step["type"] for step in usage["iterations"]] == ["compaction", "message"]
    del chat.body["context_management"]
    chat.messages[0]["content"] = "Edited before the summary"
    assert failed(chat.turn()) == []
    del chat.messages[:5]
    assert failed(chat.turn()) == []
    chat.body["system"] = "New"
    assert failed(chat.turn())[0] == "messages.0.content.1"


@pytest.mark.parametrize(("replaced", "failures"), [(4, 0), (2, 3), (6, 1)])
def test_on_demand_compaction_must_replace_what_it_summarized(simulator, replaced, failures):
    chat = Chat(simulator).turns(4)
    request = chat.body | {"messages": chat.messages[:4], "compaction": {"type": "summarize"}}
    summary = simulator.post(request, betas=chat.betas).message["content"]
    chat.messages[:replaced] = [{"role": "assistant", "content": summary}]
    assert len(chat.turn().failures) == failures


def test_after_a_fallback_earlier_thinking_is_left_out(simulator):
    chat = Chat(simulator, model="claude-opus-5-5").turns(1)
    marker = {
        "type": "fallback",
        "from": {"model": "claude-opus-5-5"},
        "to": {"model": "claude-fable-5-2"},
    }
    reply = chat.turn(reply=[thinking(), text("a"), tool_use("f"), marker, thinking(), text("b")])
    assert reply.message["model"] == "claude-fable-5-2"
    chat.body["model"] = "claude-fable-5-2"
    content = chat.messages[3]["content"]
    chat.ask("More")
    assert failed(chat.post()) == ["messages.3.content.4"]
    del content[2], content[0]
    assert failed(chat.post()) == []


def test_what_the_client_cannot_see_still_counts(simulator):
    simulator.world.tool_betas.add("injects-a-tool")
    chat = Chat(simulator, tools=[{"type": "mcp_toolset", "mcp_server_name": "docs"}])
    chat.turn([{"type": "image", "source": {"type": "url", "url": "https://a.test/x?sig=1"}}])
    chat.ask()
    for table, key, value in [
        (simulator.world.urls, "https://a.test/x", "other bytes"),
        (simulator.world.mcp_tools, "docs", [tool("new")]),
    ]:
        assert failed(chat.post()) == []
        table[key] = value
        assert failed(chat.post()) == ["messages.1.content.0"]
        table.clear()
    chat.betas.append("injects-a-tool")
    assert failed(chat.post()) == ["messages.1.content.0"]


def test_a_thread_fixes_its_model(simulator):
    chat = Chat(simulator, thread={"type": "create"})
    thread = {"type": "continue", "previous_message_id": chat.turn().message["id"]}
    chat.body |= {"thread": thread, "system": None, "messages": []}
    chat.ask()
    assert chat.post().json()["input_transformations"] == []
    chat.body["model"] = "claude-opus-5-5"
    assert chat.post().json()["error"]["details"]["error_code"] == "thread_fingerprint_mismatch"


def test_a_resumed_request_must_be_unchanged(simulator):
    chat = Chat(simulator, resumption={"type": "enabled"})
    paused = chat.turn(reply=Reply([thinking(), text("Half")], "max_tokens")).message
    chat.body["resumption"]["token"] = paused["stop_details"]["resumption"]["token"]
    assert chat.post().status == 200
    chat.messages[1]["content"][1]["text"] = "Other"
    assert chat.post().json()["error"]["details"]["error_code"] == "resumption_request_changed"


def test_signatures_outlive_their_simulator_and_do_not_collide():
    first, second = Chat(Simulator()).turns(1), Chat(Simulator()).turns(1)
    assert first.messages != second.messages
    first.simulator = second.simulator
    assert first.turn().json()["input_transformations"] == []
    assert Chat(Simulator(seed=1)).turns(1).messages == Chat(Simulator(seed=1)).turns(1).messages


def test_a_fallback_replaces_the_report_that_a_stream_began_with(simulator):
    chat = Chat(simulator, stream=True).turns(1)
    marker = {"type": "fallback", "from": {"model": MODEL}, "to": {"model": "claude-opus-5"}}
    start, _, end = chat.turn(reply=[marker, text("b")]).body.partition(b"message_delta")
    assert b'"input_transformations":[]' in start
    assert b"model_binding_mismatch" in end
