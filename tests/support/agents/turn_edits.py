"""Bugs that cut, add or move whole messages. Each plants its path and cause."""

from prefixwatch.simulator import text
from tests.support.agents.history import message
from tests.support.agents.targets import fresh, pick, said, spans


def truncate(rng, history):
    _cut_head(rng, history, "rolling_truncation", [])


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


def remove_turns(rng, history):
    turns = history.messages
    # A run that could slide along repeated content has no one path.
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


def insert_turns(rng, history):
    if options := spans(history):
        index = rng.choice(options)[0]
        new = [message(role, text(fresh(rng, "Recalled"))) for role in ("user", "assistant")]
        history.touch(*new, *history.messages[index - 1 : index + 1])
        history.messages[index:index] = new
        history.plant("messages_inserted", new[0])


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


EDITS = [truncate, summarize, remove_turns, insert_turns, swap_turns, strip_system_message]
