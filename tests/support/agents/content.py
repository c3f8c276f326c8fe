"""What random users and models say. Much of it repeats, as it does in real traffic."""

from prefixwatch.simulator import redacted_thinking, text, thinking, tool_use
from tests.support.agents.history import History, message, tagged
from tests.support.agents.targets import fresh
from tests.support.simulated import tool

GUIDE = "Follow the style guide.\n" * 90


def new_history(rng):
    names = rng.choice([[], ["search", "fetch", "write"], ["search", "fetch", "write", "run"]])
    tools = [tool(name) for name in names]
    if tools and rng.random() < 0.5:
        tools.append(tool("rare", defer_loading=True))
    system = rng.choice([["Be helpful."], [GUIDE], [GUIDE, "Region: EU\nTime: 9"]])
    return History([tagged(t) for t in tools], [tagged(text(block)) for block in system])


def user_turn(rng, history):
    """A user message, sometimes with a system message after it."""
    last = history.messages[-1]["content"] if history.messages else []
    blocks = [_result(rng, block) for block in last if block["type"] == "tool_use"]
    if not blocks:
        common = "continue" if history.messages else "Hello"
        blocks = [text(common if rng.random() < 0.25 else fresh(rng, "Tell me about"))]
        if rng.random() < 0.3:
            blocks.insert(rng.randint(0, 1), _media(rng))
    if rng.random() < 0.25:
        words = rng.choice(["<reminder>Be brief</reminder>", fresh(rng, "<todo>")])
        blocks.append(text(words) | {"_reminder": True})
    turns = [message("user", *blocks)]
    roll = rng.random()
    if roll < 0.15:
        fields = rng.choice([{}, {"clear_at": "next_user_message"}])
        turns.append(message("system", text(fresh(rng, "Policy")), **fields))
    elif (
        roll < 0.3
        and "load" not in history.barred
        and any(t["name"] == "rare" for t in history.tools)
    ):
        history.barred.add("load")
        reference = {"type": "tool_reference", "name": "rare"}
        turns.append(message("system", {"type": "tool_addition", "tool": reference}))
    return turns


def _result(rng, call):
    content = rng.choice(["done", fresh(rng, "Found"), [text(fresh(rng, "Line"))]])
    return {"type": "tool_result", "tool_use_id": call["id"], "content": content}


def _media(rng):
    name = fresh(rng, "file").replace(" ", "-")
    return rng.choice(
        [
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": name},
            },
            {"type": "image", "source": {"type": "url", "url": f"https://files.test/{name}"}},
            {"type": "document", "source": {"type": "file", "file_id": name}},
        ]
    )


def reply(rng, history):
    def think():
        return rng.choice([thinking(), thinking(), thinking(fresh(rng, "Hm")), redacted_thinking()])

    openings = [
        (10, [think()]),
        (3, []),
        (2, [think(), think()]),
        (1, [think(), text(""), think()]),
        (1, [think(), text(fresh(rng, "First,")), think()]),
        (1, [think(), *_search(rng), think()]),
        (1, [think(), {"type": "future_block", "payload": {"value": fresh(rng, "new")}}]),
    ]
    opening = rng.choices([blocks for _, blocks in openings], [w for w, _ in openings])[0]
    names = [t["name"] for t in history.tools if not t.get("defer_loading")]
    if names and rng.random() < 0.5:
        calls = [tool_use(rng.choice(names), query=fresh(rng, "q"), limit=3) for _ in range(2)]
        return (
            opening
            + [text(fresh(rng, "Checking"))][: rng.randint(0, 1)]
            + calls[: rng.randint(1, 2)]
        )
    return [*opening, text("OK" if rng.random() < 0.25 else fresh(rng, "The answer is"))]


def _search(rng):
    call = {"type": "server_tool_use", "name": "web_search", "input": {"query": fresh(rng, "q")}}
    return [call, {"type": "web_search_tool_result", "content": []}]
