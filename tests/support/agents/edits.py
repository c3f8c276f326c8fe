"""Bugs that an agent may have. Each changes a history and plants its place and cause.

One that finds nothing suitable to change does nothing.
"""

from itertools import pairwise

from prefixwatch.simulator import text
from tests.support.agents.history import THINKING, message, tagged, untagged
from tests.support.simulated import tool

EDITS = []


def edit(function):
    EDITS.append(function)
    return function


def fresh(rng, words):
    return f"{words} {rng.getrandbits(40):x}"


def pick(rng, history, role, kinds, *, start=0, keep=lambda turn, block: True):
    """Touch one message that has been sent, and return its index, itself and a block of it."""
    options = [
        (i, turn, block)
        for i, turn in enumerate(history.messages[:-1])
        for block in turn["content"]
        if i >= start and turn["role"] == role and history.free(turn) and block["type"] in kinds
        if block.get("text") != "" and keep(turn, block)
    ]
    if not options:
        return None
    choice = rng.choice(options)
    history.touch(choice[1])
    return choice


def spans(history, *, start=1):
    """Untouched runs with untouched neighbours, each from one user message to another."""
    turns = history.messages
    users = [i for i, turn in enumerate(turns[:-1]) if turn["role"] == "user" and i >= start]
    return [(a, b) for a in users for b in users if a < b and history.free(*turns[a - 1 : b + 1])]


def said(turn):
    return turn["role"], [untagged(b) for b in turn["content"] if b["type"] not in THINKING]


def _remove_block(history, cause, turn, block):
    index = turn["content"].index(block)
    del turn["content"][index]
    history.plant_gap(cause, turn["content"], index)


@edit
def add_tool(rng, history):
    new = tagged(tool(fresh(rng, "tool").replace(" ", "_")))
    history.tools.append(new)
    history.touch(new)
    history.plant("tool_set_changed", new)
    history.barred |= {"remove_tool"}


@edit
def remove_tool(rng, history):
    offered = [t for t in history.tools if history.free(t) and not t.get("defer_loading")]
    if len(offered) > 1:
        index = history.tools.index(rng.choice(offered))
        del history.tools[index]
        history.plant_gap("tool_set_changed", history.tools, index)
        history.touch(*history.tools[max(index - 1, 0) : index + 1])
        history.barred |= {"reorder_tools", "add_tool", "append_deferred_tool", "remove_tool"}


@edit
def reword_tool(rng, history):
    if offered := [t for t in history.tools if history.free(t) and not t.get("defer_loading")]:
        target = rng.choice(offered)
        target["description"] = fresh(rng, "Now does")
        history.touch(target)
        history.plant("tool_schema_changed", target)


@edit
def reword_loaded_tool(rng, history):
    loads = [turn for turn in history.messages if turn["content"][0]["type"] == "tool_addition"]
    if loads and history.free(loads[0]):
        name = loads[0]["content"][0]["tool"]["name"]
        target = next(t for t in history.tools if t["name"] == name)
        target["description"] = fresh(rng, "Now does")
        history.touch(target, loads[0])
        history.plant("tool_schema_changed", target, reach=loads[0])
        history.barred |= {"truncate", "summarize", "compact"}


@edit
def rerender_system(rng, history):
    """Unlike other edits this may recur, as a clock in the prompt does."""
    target = rng.choice([block for block in history.system if history.free(block)])
    target["text"] = f"{target['text'].partition('Time:')[0]}Time: {rng.getrandbits(40)}"
    history.plant("system_rerendered", target)


@edit
def hoist_system_message(rng, history):
    if picked := pick(rng, history, "system", ["text"]):
        index, _, block = picked
        history.touch(block, *history.messages[index - 1 : index + 2])
        del history.messages[index]
        history.system.append(block)
        history.plant("system_message_hoisted", block)
        history.barred |= {"hoist_system_message"}


@edit
def edit_user_text(rng, history):
    if picked := pick(rng, history, "user", ["text"]):
        index, _, block = picked
        block["text"] = rng.choice([fresh(rng, "Masked"), f"{block['text']} {fresh(rng, 'at')}"])
        history.plant("message_edited" if index else "first_message_rewritten", block)


@edit
def truncate(rng, history):
    _cut_head(rng, history, "rolling_truncation", [])


@edit
def summarize(rng, history):
    summary = [message("user", text(fresh(rng, "Summary so far:")))]
    if rng.random() < 0.5:
        summary.append(message("assistant", text("Understood.")))
    _cut_head(rng, history, "tail_kept", summary)


def _cut_head(rng, history, cause, summary):
    turns = history.messages
    cuts = [
        i
        for i, turn in enumerate(turns[:-1])
        if i > 1 and turn["role"] == "user" and history.free(turn)
        # Otherwise the same history would come of removing turns from the middle.
        if said(turn) != said(turns[0]) and said(turn) != turns[0].get("_replaced")
    ]
    if cuts:
        cut = rng.choice(cuts)
        opening = turns[0].get("_replaced") or said(turns[0])
        history.touch(turns[cut], *summary)
        turns[:cut] = summary
        turns[0]["_replaced"] = opening
        history.plant(cause, turns[0])


@edit
def remove_turns(rng, history):
    turns = history.messages
    # A run that could slide along repeated content has no one place.
    options = [
        (a, b)
        for a, b in spans(history)
        if said(turns[a]) != said(turns[b]) and said(turns[a - 1]) != said(turns[b - 1])
    ]
    if options:
        a, b = rng.choice(options)
        history.touch(turns[a - 1], turns[b])
        del turns[a:b]
        history.plant("messages_removed", turns[a])


@edit
def insert_turns(rng, history):
    if options := spans(history):
        index = rng.choice(options)[0]
        new = [message(role, text(fresh(rng, "Recalled"))) for role in ("user", "assistant")]
        history.touch(*new, *history.messages[index - 1 : index + 1])
        history.messages[index:index] = new
        history.plant("messages_inserted", new[0])


@edit
def swap_turns(rng, history):
    turns = history.messages
    options = [
        (a, b, c)
        for a, b in spans(history)
        for middle, c in spans(history, start=b)
        if middle == b
        and all(
            said(turns[a:c][i]) != said(t)
            for t in turns
            for i in (0, b - a)
            if t is not turns[a + i]
        )
    ]
    if options:
        a, b, c = rng.choice(options)
        history.touch(*turns[a - 1 : c + 1])
        turns[a:c] = turns[b:c] + turns[a:b]
        history.plant("messages_reordered", turns[a])


@edit
def strip_reminder(rng, history):
    if picked := pick(rng, history, "user", ["text"], keep=lambda _, block: "_reminder" in block):
        _remove_block(history, "reminder_stripped", *picked[1:])


@edit
def strip_system_message(rng, history):
    turns = history.messages

    def apart(turn, _):
        index = turns.index(turn)
        return history.free(turns[index - 1], turns[index + 1])

    if picked := pick(rng, history, "system", ["text"], keep=apart):
        index = picked[0]
        history.touch(*turns[index - 1 : index + 2])
        del turns[index]
        history.plant("reminder_stripped", turns[index])


@edit
def insert_block(rng, history):
    if picked := pick(rng, history, "user", ["text", "tool_result"]):
        content = picked[1]["content"]
        block = tagged(text(fresh(rng, "Context:")))
        content.insert(rng.randint(0, len(content)), block)
        history.plant("block_inserted", block)


@edit
def strip_media(rng, history):
    if picked := pick(rng, history, "user", ["image", "document"]):
        _, turn, block = picked
        if rng.random() < 0.5:
            return _remove_block(history, "media_stripped", turn, block)
        placeholder = turn["content"][turn["content"].index(block)] = tagged(text("[removed]"))
        history.plant("media_stripped", placeholder)
    return None


@edit
def rewrite_tool_result(rng, history):
    if picked := pick(rng, history, "user", ["tool_result"]):
        picked[2]["content"] = "[cleared]"
        history.plant("tool_results_rewritten", picked[2])


@edit
def rewrite_tool_use(rng, history):
    if picked := pick(rng, history, "assistant", ["tool_use"]):
        picked[2]["input"] = {"query": "***"}
        history.plant("tool_use_rewritten", picked[2])


@edit
def rewrite_reply(rng, history):
    if picked := pick(rng, history, "assistant", ["text"]):
        _, turn, block = picked
        if rng.random() < 0.4 and len(said(turn)[1]) > 1 and "_separator" not in str(turn):
            return _remove_block(history, "reply_rewritten", turn, block)
        block["text"] = fresh(rng, "Tidied")
        history.plant("reply_rewritten", block)
    return None


@edit
def filter_empty_text(rng, history):
    for turn in history.messages:
        for index, block in enumerate(turn["content"]):
            before = turn["content"][index - 1]["type"] if index else None
            if "_separator" in block and history.free(turn) and before in THINKING:
                history.touch(turn)
                del turn["content"][index]
                follower = turn["content"][index]
                history.plant("reply_rewritten", follower, reach=follower)
                history.barred |= {"drop_oldest_thinking", "drop_middle_thinking"}
                return


@edit
def drop_middle_thinking(rng, history):
    blocks = history.thinking()
    options = [
        i
        for i, (turn, block) in enumerate(blocks[1:-1], 1)
        if history.free(turn) and "_returned" in block and sum(t is turn for t, _ in blocks) == 1
    ]
    if options:
        i = rng.choice(options)
        turn, block = blocks[i]
        index = turn["content"].index(block)
        del turn["content"][index]
        history.touch(
            *history.messages[
                history.messages.index(blocks[i - 1][0]) : history.messages.index(blocks[i + 1][0])
                + 1
            ]
        )
        past = index == len(turn["content"])
        anchor = turn["content"][index - past]
        history.plant("predecessor_missing", anchor, past=past, reach=blocks[i + 1][1])
        history.barred |= {"drop_middle_thinking"}


@edit
def swap_thinking(rng, history):
    blocks = history.thinking()
    for i, ((turn, first), (other, second)) in enumerate(pairwise(blocks)):
        index = turn["content"].index(first)
        if i and turn is other and turn["content"][index + 1] is second and history.free(turn):
            history.touch(turn)
            turn["content"][index : index + 2] = second, first
            for _, block in blocks[i : i + 3]:
                history.plant("predecessor_reordered", second, reach=block)
            history.barred |= {"drop_oldest_thinking", "drop_middle_thinking"}
            return
