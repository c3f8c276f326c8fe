"""Chooses what an edit may change. An edit that finds nothing suitable does nothing."""

from tests.support.agents.history import THINKING, untagged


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
