"""One conversation, and each documented change to it with its answer worked out by hand."""

import copy
from collections.abc import Callable
from typing import NamedTuple

from prefixwatch.simulator import text, thinking, tool_use
from tests.support.simulated import Chat, tool

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
LINK = {"type": "image", "source": {"type": "url", "url": "https://files.test/a.png?expires=1"}}
EPHEMERAL = {"type": "ephemeral"}


def rich_chat(simulator, **options):
    """Ready to send, with these messages:

    0 user       text, image, image by URL     5 system     a reminder with `clear_at`
    1 assistant  thinking, text, tool_use      6 assistant  thinking, text
    2 user       tool_result                   7 user       text
    3 assistant  thinking, text, text          8 assistant  thinking, text
    4 user       text, text                    9 user       text
    """
    tools = [tool("search"), tool("fetch"), tool("unused", defer_loading=True)]
    chat = Chat(simulator, tools=tools, system=[text("Be careful."), text("Day 1")], **options)
    chat.turn(
        copy.deepcopy([text("Find the tides"), IMAGE, LINK]),
        [thinking(), text("Looking."), tool_use("search", query="tides", limit=1)],
    )
    chat.turn(reply=[thinking("Found it."), text("High at six."), text("Low at noon.")])
    chat.ask([text("And tomorrow?"), text("<reminder>Be brief</reminder>")])
    chat.messages.append({"role": "system", "content": "Use UTC", "clear_at": "next_user_message"})
    chat.send([thinking(), text("At seven.")])
    chat.turn([text("And on Sunday?")], [thinking(), text("At eight.")])
    chat.ask([text("Thanks")])
    return chat


def _walk(body, path):
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        body = body[key]
    return body, last


def put(path, value):
    def apply(body):
        parent, key = _walk(body, path)
        parent[key] = value

    return apply


def insert(path, *values):
    def apply(body):
        parent, index = _walk(body, path)
        parent[index:index] = values

    return apply


def remove(*paths):
    """Paths index the body as it was, so give them in order."""

    def apply(body):
        for path in reversed(paths):
            parent, key = _walk(body, path)
            del parent[key]

    return apply


def swap(*paths):
    """Exchange the first two, then the next two."""

    def apply(body):
        for one, other in zip(paths[::2], paths[1::2], strict=True):
            (a, i), (b, j) = _walk(body, one), _walk(body, other)
            a[i], b[j] = b[j], a[i]

    return apply


def both(*changes):
    def apply(body):
        for change in changes:
            change(body)

    return apply


def user(value):
    return {"role": "user", "content": [text(value)]}


def assistant(value):
    return {"role": "assistant", "content": [text(value)]}


FIRST, SECOND, THIRD, FOURTH = (f"messages.{i}.content.0" for i in (1, 3, 6, 8))
CLEAR_RESULTS = {
    "type": "clear_tool_uses_20250919",
    "trigger": {"type": "tool_uses", "value": 0},
    "keep": {"type": "tool_uses", "value": 0},
}

HARMLESS = {
    "tool order": swap("tools.0", "tools.1"),
    "deferred tool added": insert("tools.3", tool("late", defer_loading=True)),
    "unreferenced deferred tool reworded": put("tools.2.description", "Other"),
    "cache_control": both(
        put("tools.1.cache_control", EPHEMERAL),
        put("system.1.cache_control", EPHEMERAL),
        put("messages.2.content.0.cache_control", EPHEMERAL),
    ),
    "parameters": both(put("max_tokens", 9), put("output_config", {"effort": "low"})),
    "model that reads the blocks": put("model", "claude-mythos-5-2"),
    "key order": put("messages.7.content.0", {"text": "And on Sunday?", "type": "text"}),
    "input key order": put("messages.1.content.2.input", {"limit": 1, "query": "tides"}),
    "string for one block": put("messages.7.content", "And on Sunday?"),
    "one block for a string": put("messages.2.content.0.content", [text("search worked")]),
    "outer whitespace": put("messages.7.content.0.text", " And on Sunday?\n"),
    "blank text block": insert("messages.4.content.1", text(" \n")),
    "1.0 for 1": put("messages.1.content.2.input.limit", 1.0),
    "null": put("messages.3.content.1.citations", None),
    "explicit defaults": both(
        put("messages.2.content.0.is_error", False),
        put("messages.1.content.2.caller", {"type": "direct"}),
        put("messages.3.content.1.citations", []),
    ),
    "message split": both(
        remove("messages.4.content.0"), insert("messages.4", user("And tomorrow?"))
    ),
    "URL signed anew": put("messages.0.content.2.source.url", "https://files.test/a.png?expires=2"),
    "oldest thinking removed": remove(FIRST, SECOND),
    "newest thinking removed": remove(THIRD, FOURTH),
    "all thinking removed": remove(FIRST, SECOND, THIRD, FOURTH),
    "context editing": put("context_management", {"edits": [CLEAR_RESULTS]}),
    "failed compaction": insert("messages.9.content.0", {"type": "compaction", "content": None}),
    "system message appended": insert("messages.10", {"role": "system", "content": "Day 2"}),
    "rewind": remove("messages.8", "messages.9"),
}


class Edit(NamedTuple):
    apply: Callable
    block_path: str
    first_changed: str
    cause: str


def _edit(apply, failing_message, first_changed, cause):
    return Edit(apply, f"messages.{failing_message}.content.0", first_changed, cause)


EDITS = {
    "system": _edit(put("system.1.text", "Day 2"), 1, "system.1", "system_rerendered"),
    "tool added": _edit(insert("tools.1", tool("new")), 1, "tools.1", "tool_set_changed"),
    "tool removed": _edit(remove("tools.1"), 1, "tools.1", "tool_set_changed"),
    "tool reworded": _edit(put("tools.1.description", "New"), 1, "tools.1", "tool_schema_changed"),
    "tool undeferred": _edit(remove("tools.2.defer_loading"), 1, "tools.2", "tool_set_changed"),
    "first message": _edit(
        put("messages.0.content.0.text", "Other"),
        1,
        "messages.0.content.0",
        "first_message_rewritten",
    ),
    "interior whitespace": _edit(
        put("messages.7.content.0.text", "And  on Sunday?"),
        8,
        "messages.7.content.0",
        "message_edited",
    ),
    "image bytes": _edit(
        put("messages.0.content.1.source.data", "WFla"),
        1,
        "messages.0.content.1",
        "first_message_rewritten",
    ),
    "image removed": _edit(
        remove("messages.0.content.1"), 1, "messages.0.content.1", "media_stripped"
    ),
    "tool result": _edit(
        put("messages.2.content.0.content", "[cleared]"),
        3,
        "messages.2.content.0",
        "tool_results_rewritten",
    ),
    "tool input": _edit(
        put("messages.1.content.2.input.query", "***"),
        3,
        "messages.1.content.2",
        "tool_use_rewritten",
    ),
    "reply blocks reordered": _edit(
        swap("messages.3.content.1", "messages.3.content.2"),
        6,
        "messages.3.content.1",
        "reply_rewritten",
    ),
    "reply blocks merged": _edit(
        both(
            remove("messages.3.content.2"),
            put("messages.3.content.1.text", "High at six.Low at noon."),
        ),
        6,
        "messages.3.content.1",
        "reply_rewritten",
    ),
    "reply block split": _edit(
        both(
            put("messages.6.content.1.text", "At"), insert("messages.6.content.2", text("seven."))
        ),
        8,
        "messages.6.content.1",
        "reply_rewritten",
    ),
    "reminder removed": _edit(
        remove("messages.4.content.1"), 6, "messages.4.content.1", "reminder_stripped"
    ),
    "cleared message removed": _edit(remove("messages.5"), 5, "messages.5", "reminder_stripped"),
    "cleared message reworded": _edit(
        put("messages.5.content", "Use CET"), 6, "messages.5.content.0", "message_edited"
    ),
    "system message hoisted": _edit(
        both(remove("messages.5"), insert("system.2", text("Use UTC"))),
        1,
        "system.2",
        "system_message_hoisted",
    ),
    "block inserted": _edit(
        insert("messages.7.content.1", text("Note")), 8, "messages.7.content.1", "block_inserted"
    ),
    "turn removed": _edit(remove("messages.1", "messages.2"), 1, "messages.1", "messages_removed"),
    "turn inserted": _edit(
        insert("messages.7", user("Hm"), assistant("Yes?")), 10, "messages.7", "messages_inserted"
    ),
    "messages reordered": _edit(
        swap("messages.4", "messages.7"), 6, "messages.4", "messages_reordered"
    ),
    "truncation": _edit(
        remove(*(f"messages.{i}" for i in range(4))), 2, "messages.0", "rolling_truncation"
    ),
    "client summary": _edit(
        both(remove("messages.1", "messages.2"), put("messages.0", user("Summary: tides"))),
        1,
        "messages.0",
        "tail_kept",
    ),
    "middle thinking removed": _edit(remove(SECOND), 6, SECOND, "predecessor_missing"),
    "thinking reordered": _edit(swap(SECOND, THIRD), 3, SECOND, "predecessor_reordered"),
}
