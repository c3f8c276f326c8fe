import pytest

from prefixwatch.simulator import Reply, Simulator, text, tool_use
from tests.support.agents.edit_table import (
    CLEAR_RESULTS,
    EPHEMERAL,
    IMAGE,
    insert,
    put,
    remove,
    swap,
)
from tests.support.simulated import Chat, Clock, tool

LONG = "Reference text. " * 200


@pytest.fixture
def chat():
    """Two turns in, with breakpoints after the tools, after `system` and at the end."""
    tools = [tool("a", description=LONG), tool("b"), tool("c", cache_control=EPHEMERAL)]
    system = [text(LONG) | {"cache_control": EPHEMERAL}]
    chat = Chat(Simulator(clock=Clock()), tools=tools, system=system, cache_control=EPHEMERAL)
    chat.turn(reply=[{"type": "thinking", "thinking": ""}, tool_use("a", x=1, y=2)])
    chat.left = cached(chat.turn())
    chat.ask()
    return chat


def usage(response):
    return response.message["usage"]


def read(response):
    return usage(response)["cache_read_input_tokens"]


def cached(response):
    return read(response) + usage(response)["cache_creation_input_tokens"]


def read_through(chat):
    """The last section that the next request reads whole."""
    tokens = read(chat.post())
    return "messages" if tokens == chat.left else [None, "tools", "system"][tokens // 800]


@pytest.mark.parametrize(
    ("change", "section"),
    [
        (put("max_tokens", 5), "messages"),
        (put("output_config", {"effort": "high"}), "messages"),
        (put("messages.0.content", "Question 0"), "messages"),
        (insert("tools.0", tool("late", defer_loading=True)), "messages"),
        (put("thinking", {"type": "adaptive"}), "messages"),
        (put("output_config", {"effort": "low"}), "system"),
        (put("tool_choice", {"type": "none"}), "system"),
        (put("thinking", {"type": "disabled"}), "system"),
        (insert("messages.4.content.0", IMAGE), "system"),
        (put("messages.1.content.1.input", {"y": 2, "x": 1}), "system"),
        (remove("messages.1.content.0"), "system"),
        (put("context_management", {"edits": [CLEAR_RESULTS]}), "system"),
        (insert("messages.4.content.0", *[text("Filler")] * 17), "system"),
        (insert("messages.4.content.0", *[text("Filler")] * 16), "messages"),
        (insert("messages.4.content.0", *[{"type": "tool_result"}] * 30), "messages"),
        (put("speed", "fast"), "tools"),
        (put("system.0.text", LONG + "More"), "tools"),
        (insert("tools.3", {"type": "web_search_20260209", "name": "web_search"}), "tools"),
        (swap("tools.0", "tools.1"), None),
        (put("model", "claude-mythos-5-2"), None),
    ],
)
def test_what_invalidates_which_section(chat, change, section):
    change(chat.body)
    assert read_through(chat) == section


def test_workspaces_share_nothing(chat):
    chat.headers["anthropic-workspace-id"] = "wrkspc_2"
    assert read_through(chat) is None


def test_reading_refreshes_the_ttl(chat):
    for gap, hit in [(299, True), (299, True), (301, False)]:
        chat.simulator.clock.now += gap
        assert (read(chat.post()) > 0) == hit


def test_writes_are_split_by_ttl_and_add_up():
    clock = Clock()
    system = [text(LONG) | {"cache_control": EPHEMERAL | {"ttl": "1h"}}]
    chat = Chat(Simulator(clock=clock), system=system, cache_control=EPHEMERAL)
    chat.ask()
    first = usage(chat.post())
    short, long = first["cache_creation"].values()
    assert 0 < short < long
    assert short + long == first["cache_creation_input_tokens"]
    counted = chat.post(path="/v1/messages/count_tokens").json()["input_tokens"]
    assert counted == short + long + first["input_tokens"]
    clock.now += 3000
    assert read(chat.post()) == long


@pytest.mark.parametrize(("model", "caches"), [("fable-5-2", True), ("haiku-4-5-20251001", False)])
def test_a_short_prompt_is_not_cached(simulator, model, caches):
    chat = Chat(simulator, model=f"claude-{model}", system=LONG, cache_control=EPHEMERAL)
    assert (cached(chat.turn()) > 0) == caches


def test_an_entry_is_unreadable_until_its_response_begins():
    clock = Clock()
    chat = Chat(Simulator(clock=clock), system=LONG, cache_control=EPHEMERAL)
    chat.ask()
    chat.simulator.script(Reply(latency=2), Reply(latency=2))
    assert read(chat.post()) == 0
    clock.now += 1
    assert read(chat.post()) == 0
    clock.now += 1
    assert read(chat.post()) > 0


def test_a_fifth_breakpoint_is_refused(chat):
    chat.messages[0]["content"] += [text("x") | {"cache_control": EPHEMERAL}] * 2
    assert "Found 5" in chat.post().json()["error"]["message"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (put("max_tokens", 5), None),
        (put("speed", "fast"), "model_changed"),
        (swap("tools.0", "tools.1"), "tools_changed"),
        (put("system", "New"), "system_changed"),
        (put("messages.0.content", "New"), "messages_changed"),
        (put("tool_choice", {"type": "none"}), "unavailable"),
        (put("diagnostics.previous_message_id", "msg_0"), "previous_message_not_found"),
    ],
)
def test_diagnostics(chat, change, reason):
    chat.body["diagnostics"] = {"previous_message_id": None}
    chat.body["diagnostics"]["previous_message_id"] = chat.send().message["id"]
    change(chat.body)
    diagnostics = chat.turn().message["diagnostics"]
    assert (diagnostics and diagnostics["cache_miss_reason"]["type"]) == reason
