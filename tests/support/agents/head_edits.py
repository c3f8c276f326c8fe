"""Bugs in `tools` and `system`. Each plants its path and cause."""

from tests.support.agents.history import tagged
from tests.support.agents.targets import fresh, pick
from tests.support.simulated import tool


def add_tool(rng, history):
    new = tagged(tool(fresh(rng, "tool").replace(" ", "_")))
    history.tools.append(new)
    history.touch(new)
    history.plant("tool_set_changed", new)
    history.barred |= {"remove_tool"}


def remove_tool(rng, history):
    offered = [t for t in history.tools if history.free(t) and not t.get("defer_loading")]
    if len(offered) > 1:
        index = history.tools.index(rng.choice(offered))
        del history.tools[index]
        history.plant_gap("tool_set_changed", history.tools, index)
        history.touch(*history.tools[max(index - 1, 0) : index + 1])
        history.barred |= {"reorder_tools", "add_tool", "append_deferred_tool", "remove_tool"}


def reword_tool(rng, history):
    if offered := [t for t in history.tools if history.free(t) and not t.get("defer_loading")]:
        target = rng.choice(offered)
        target["description"] = fresh(rng, "Now does")
        history.touch(target)
        history.plant("tool_schema_changed", target)


def reword_loaded_tool(rng, history):
    loads = [turn for turn in history.messages if turn["content"][0]["type"] == "tool_addition"]
    if loads and history.free(loads[0]):
        name = loads[0]["content"][0]["tool"]["name"]
        target = next(t for t in history.tools if t["name"] == name)
        target["description"] = fresh(rng, "Now does")
        history.touch(target, loads[0])
        history.plant("tool_schema_changed", target, reach=loads[0])
        history.barred |= {"truncate", "summarize", "compact"}


def rerender_system(rng, history):
    """Unlike other edits this may recur, as a clock in the prompt does."""
    target = rng.choice([block for block in history.system if history.free(block)])
    target["text"] = f"{target['text'].partition('Time:')[0]}Time: {rng.getrandbits(40)}"
    history.plant("system_rerendered", target)


def hoist_system_message(rng, history):
    if picked := pick(rng, history, "system", ["text"]):
        index, _, block = picked
        history.touch(block, *history.messages[index - 1 : index + 2])
        del history.messages[index]
        history.system.append(block)
        history.plant("system_message_hoisted", block)
        history.barred |= {"hoist_system_message"}


EDITS = [
    add_tool,
    remove_tool,
    reword_tool,
    reword_loaded_tool,
    rerender_system,
    hoist_system_message,
]
