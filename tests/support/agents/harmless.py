"""Changes that break no binding: some to the stored history, some to how it is serialized."""

from prefixwatch.simulator import text
from tests.support.agents.history import message, tagged
from tests.support.agents.targets import fresh, pick
from tests.support.simulated import tool


def reorder_tools(rng, history):
    rng.shuffle(history.tools)
    history.barred |= {"remove_tool"}


def append_deferred_tool(rng, history):
    history.tools.append(tagged(tool(fresh(rng, "late").replace(" ", "_"), defer_loading=True)))
    history.barred |= {"remove_tool"}


def drop_oldest_thinking(rng, history):
    newest = {turn["_id"]: (turn, block) for turn, block in history.thinking()}
    turns = [turn for turn, block in newest.values() if "_returned" in block]
    if turns:
        last = rng.choice(turns)
        drop_thinking(history, history.messages[: history.messages.index(last) + 1])


def drop_thinking(history, turns):
    for turn in turns:
        content = turn["content"]
        for index in reversed(range(len(content))):
            if "thinking" in content[index]["type"]:
                gone = content.pop(index)
                for edit in [e for e in history.planted if e.anchor == gone["_id"]]:
                    history.planted.remove(edit)
                    if edit.reach is None:
                        past = index == len(content)
                        anchor = content[index - past]["_id"]
                        history.planted.append(edit._replace(anchor=anchor, past=past))


def add_blank_text(rng, history):
    if picked := pick(rng, history, "user", ["text"]):
        content = picked[1]["content"]
        content.insert(rng.randint(0, len(content)), tagged(text(" \n")))


def split_message(rng, history):
    if picked := pick(
        rng, history, "user", ["text"], keep=lambda turn, _: len(turn["content"]) > 1
    ):
        index, turn, _ = picked
        rest = message("user", turn["content"].pop())
        history.messages.insert(index + 1, rest)
        history.touch(rest)


HARMLESS = [
    reorder_tools,
    append_deferred_tool,
    drop_oldest_thinking,
    add_blank_text,
    split_message,
]


def reserialize(rng, body):
    """Vary a request's form in the ways that frameworks do, and leave its meaning alone."""
    for turn in body["messages"]:
        turn["content"] = [_vary(rng, block) for block in turn["content"]]
        turn["content"] = _as_string(rng, turn["content"])
    body["system"] = _as_string(rng, body["system"])
    last = body["messages"][-1]["content"][-1]
    if isinstance(last, dict) and "thinking" not in last["type"]:
        last["cache_control"] = body.pop("cache_control", None)


def _as_string(rng, blocks):
    if len(blocks) == 1 and blocks[0]["type"] == "text" and rng.random() < 0.5:
        return blocks[0]["text"]
    return blocks


def _vary(rng, block):
    if rng.random() < 0.5:
        return block
    match block:
        case {"type": "text", "text": words} if words:
            block |= rng.choice([{"text": f"{words}\n"}, {"citations": None}, {"citations": []}])
        case {"type": "tool_use", "input": arguments}:
            items = [(k, float(v) if isinstance(v, int) else v) for k, v in arguments.items()]
            block |= {"input": dict(reversed(items)), "caller": {"type": "direct"}}
        case {"type": "tool_result", "content": str(words)}:
            block |= {"content": [text(words)], "is_error": False}
        case {"source": {"url": url}}:
            block["source"]["url"] = f"{url}?signature={rng.getrandbits(32)}"
    return dict(reversed(block.items()))
