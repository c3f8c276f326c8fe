"""Each row of the API's table of edits. Without the reporting beta, the verdict is our own."""

import pytest

from prefixwatch.simulator import Reply, redacted_thinking, text, thinking, tool_use
from tests.support.agents.edit_table import EDITS, HARMLESS, rich_chat
from tests.support.findings import audited
from tests.support.simulated import Chat, tool

UNOBSERVED = {"model": "claude-fable-5-1", "betas": ()}
THRESHOLD = {
    "edits": [{"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 1}}]
}


@pytest.fixture
def chat(simulator):
    simulator.enforced = False
    return Chat(simulator, **UNOBSERVED)


def found(simulator):
    result = audited(simulator)
    assert result.warnings == []
    return [(m["cause"], m["first_changed"]) for m in result.mismatches]


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_change(simulator, name):
    simulator.enforced = False
    chat = rich_chat(simulator, **UNOBSERVED)
    chat.post()
    HARMLESS[name](chat.body)
    assert chat.post().failures == []
    assert found(simulator) == []


@pytest.mark.parametrize("name", EDITS)
def test_an_edit(simulator, name):
    simulator.enforced = False
    chat, edit = rich_chat(simulator, **UNOBSERVED), EDITS[name]
    chat.post()
    edit.apply(chat.body)
    failures = chat.post().failures
    [mismatch] = audited(simulator).mismatches
    assert (mismatch["cause"], mismatch["first_changed"]) == (edit.cause, edit.first_changed)
    assert (mismatch["block_path"], mismatch["blocks"]) == (edit.block_path, len(failures))


def test_a_restored_block(simulator, chat):
    chat.turns(1).turn(reply=[text("No thinking here.")])
    removed = chat.messages[1]["content"].pop(0)
    chat.turn()
    chat.messages[1]["content"].insert(0, removed)
    chat.turn()
    assert found(simulator) == [("predecessor_reordered", "messages.1.content.0")]


def test_a_gap_among_redacted_blocks(simulator, chat):
    chat.turn(reply=[redacted_thinking(), text("a"), redacted_thinking(), text("b")])
    chat.turn()
    del chat.messages[1]["content"][2]
    chat.turn()
    assert found(simulator) == [("predecessor_missing", "messages.1.content.2")]


def test_a_deferred_tool_counts_once_a_search_finds_it(simulator, chat):
    chat.body["tools"] = [tool("late", defer_loading=True)]
    references = {"tool_references": [{"type": "tool_reference", "tool_name": "late"}]}
    search = {"type": "server_tool_use", "name": "tool_search_tool_regex", "input": {}}
    result = {"type": "tool_search_tool_result", "content": references}
    chat.turn(reply=[thinking(), search, result, thinking(), text("Found")])
    chat.body["tools"][0]["description"] = "Reworded"
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert (mismatch["cause"], mismatch["block_path"]) == (
        "tool_schema_changed",
        "messages.1.content.3",
    )


def test_threshold_compaction_hides_older_messages_but_not_system(simulator, chat):
    chat.turns(2).body["context_management"] = THRESHOLD
    chat.turn()
    del chat.body["context_management"], chat.messages[:5]
    chat.turn()
    assert found(simulator) == []
    chat.body["system"] = "New"
    chat.turn()
    assert found(simulator) == [("system_rerendered", "system")]


def compact(chat, summarized, replaced):
    request = chat.body | {
        "messages": chat.messages[:summarized],
        "compaction": {"type": "summarize"},
    }
    summary = chat.simulator.post(request, betas=chat.betas).message["content"]
    chat.messages[:replaced] = [{"role": "assistant", "content": summary}]


def test_on_demand_compaction_keeps_its_tail_unless_that_is_edited(simulator, chat):
    compact(chat.turns(4), 4, 4)
    chat.turn()
    assert found(simulator) == []
    chat.messages[1]["content"] = "Reworded"
    chat.turn()
    assert found(simulator) == [("message_edited", "messages.1.content.0")]


@pytest.mark.parametrize("settings", [{}, UNOBSERVED], ids=["reported", "unreported"])
@pytest.mark.parametrize(("replaced", "cause"), [(6, "messages_removed"), (2, "messages_inserted")])
def test_a_summary_that_replaces_other_messages(simulator, settings, replaced, cause):
    simulator.enforced = False
    chat = Chat(simulator, **settings).turns(4)
    compact(chat, 4, replaced)
    chat.turn()
    assert found(simulator) == [(cause, "messages.1")]


def test_a_summary_that_is_not_first(simulator, chat):
    summarized = chat.turns(4).messages[:4]
    compact(chat, 4, 4)
    chat.messages[:0] = summarized
    chat.turn()
    assert found(simulator) == [("messages_inserted", "messages.4")]


def test_a_summary_whose_request_is_unseen_is_a_suspect(simulator):
    chat = Chat(simulator).turns(4)
    compact(chat, 4, 6)
    simulator.captures.pop()
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert mismatch["cause"] == "unexplained"
    assert "compaction block" in mismatch["fix"]


def test_what_precedes_a_fallback_is_rightly_left_out(simulator, chat):
    marker = {
        "type": "fallback",
        "from": {"model": "claude-opus-5-5"},
        "to": {"model": "claude-fable-5-1"},
    }
    chat.turn(reply=[thinking(), text("No."), tool_use("f"), marker, thinking(), text("Yes.")])
    del chat.messages[1]["content"][2], chat.messages[1]["content"][0]
    chat.turn()
    assert found(simulator) == []


def test_a_resumed_turn(simulator, chat):
    chat.body["resumption"] = {"type": "enabled"}
    paused = chat.turn(reply=Reply([thinking(), text("Half")], "max_tokens")).message
    chat.body["resumption"]["token"] = paused["stop_details"]["resumption"]["token"]
    chat.send()
    rest = chat.messages.pop()
    chat.messages[-1]["content"] += rest["content"]
    del chat.body["resumption"]
    assert chat.turn().status == 200
    assert found(simulator) == []


@pytest.mark.parametrize("suspect", ["URL sources", "unpinned MCP tools", "changed betas"])
def test_an_edit_that_only_the_server_sees(simulator, suspect):
    chat = Chat(simulator, tools=[{"type": "mcp_toolset", "mcp_server_name": "docs"}])
    chat.turn([{"type": "image", "source": {"type": "url", "url": "https://files.test/a"}}])
    if suspect == "URL sources":
        simulator.world.urls["https://files.test/a"] = "other bytes"
    elif suspect == "unpinned MCP tools":
        simulator.world.mcp_tools["docs"] = [tool("new")]
    else:
        simulator.world.tool_betas.add("adds-a-tool")
        chat.betas.append("adds-a-tool")
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert (mismatch["cause"], mismatch["first_changed"]) == ("unexplained", None)
    assert suspect in mismatch["fix"]
