"""Bugs inside one message. Each plants its path and cause."""

from itertools import pairwise

from prefixwatch.simulator import text
from tests.support.agents.history import THINKING, tagged
from tests.support.agents.targets import fresh, pick, said


def _remove_block(history, cause, turn, block):
    index = turn["content"].index(block)
    del turn["content"][index]
    history.plant_gap(cause, turn["content"], index)


def edit_user_text(rng, history):
    if picked := pick(rng, history, "user", ["text"]):
        index, _, block = picked
        block["text"] = rng.choice([fresh(rng, "Masked"), f"{block['text']} {fresh(rng, 'at')}"])
        history.plant("message_edited" if index else "first_message_rewritten", block)


def strip_reminder(rng, history):
    if picked := pick(rng, history, "user", ["text"], keep=lambda _, block: "_reminder" in block):
        _remove_block(history, "reminder_stripped", *picked[1:])


def insert_block(rng, history):
    if picked := pick(rng, history, "user", ["text", "tool_result"]):
        content = picked[1]["content"]
        block = tagged(text(fresh(rng, "Context:")))
        content.insert(rng.randint(0, len(content)), block)
        history.plant("block_inserted", block)


def strip_media(rng, history):
    if picked := pick(rng, history, "user", ["image", "document"]):
        _, turn, block = picked
        if rng.random() < 0.5:
            return _remove_block(history, "media_stripped", turn, block)
        placeholder = turn["content"][turn["content"].index(block)] = tagged(text("[removed]"))
        history.plant("media_stripped", placeholder)
    return None


def rewrite_tool_result(rng, history):
    if picked := pick(rng, history, "user", ["tool_result"]):
        picked[2]["content"] = "[cleared]"
        history.plant("tool_results_rewritten", picked[2])


def rewrite_tool_use(rng, history):
    if picked := pick(rng, history, "assistant", ["tool_use"]):
        picked[2]["input"] = {"query": "***"}
        history.plant("tool_use_rewritten", picked[2])


def rewrite_reply(rng, history):
    if picked := pick(rng, history, "assistant", ["text"]):
        _, turn, block = picked
        if rng.random() < 0.4 and len(said(turn)[1]) > 1 and "_separator" not in str(turn):
            return _remove_block(history, "reply_rewritten", turn, block)
        block["text"] = fresh(rng, "Tidied")
        history.plant("reply_rewritten", block)
    return None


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


EDITS = [
    edit_user_text,
    strip_reminder,
    insert_block,
    strip_media,
    rewrite_tool_result,
    rewrite_tool_use,
    rewrite_reply,
    filter_empty_text,
    drop_middle_thinking,
    swap_thinking,
]
