"""An agent's stored conversation, which remembers where each edit was planted and when."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

THINKING = ("thinking", "redacted_thinking")
SECTIONS = ("tools", "system", "messages")
CHAIN_CAUSES = ("predecessor_missing", "predecessor_reordered")
# A block older than what was moved never saw it in its first position, so either cause is true.
UNSEEN_MOVES = {
    "system_message_hoisted": "system_message_hoisted or system_rerendered",
    "messages_reordered": "messages_reordered or messages_inserted",
}

_ticks = itertools.count(1)


def tagged(item):
    """Give a tool, message or block an identity. Keys that start with `_` are never sent."""
    item = {**item, "_id": next(_ticks)}
    if "role" in item:
        item["content"] = [tagged(block) for block in item["content"]]
    return item


def message(role, *blocks, **fields):
    return tagged({"role": role, "content": blocks, **fields})


def untagged(value):
    if isinstance(value, dict):
        return {key: untagged(item) for key, item in value.items() if not key.startswith("_")}
    return [untagged(item) for item in value] if isinstance(value, list) else value


def order(path):
    section, *rest = path.split(".")
    return (SECTIONS.index(section), *(int(part) for part in rest if part.isdigit()))


class Planted(NamedTuple):
    cause: str
    # The id of the item at the path; `past` moves the path to just after that item.
    anchor: int
    past: bool
    # If set, only blocks after this item are affected; or, if it is thinking, only that block.
    reach: int | None
    tick: int


@dataclass
class History:
    tools: list
    system: list
    messages: list = field(default_factory=list)
    planted: list = field(default_factory=list)
    # No item is changed twice, so that each edit keeps one true path and cause.
    touched: set = field(default_factory=set)
    # Changes that would blur an earlier one, by function name.
    barred: set = field(default_factory=set)

    def plant(self, cause, at, *, past=False, reach=None):
        self.planted.append(Planted(cause, at["_id"], past, reach and reach["_id"], next(_ticks)))

    def plant_gap(self, cause, items, index):
        """Plant an edit where `items[index]` was until it was removed."""
        past = index == len(items)
        self.plant(cause, items[index - past], past=past)

    def free(self, *items):
        return not any(item["_id"] in self.touched for item in items)

    def touch(self, *items):
        self.touched.update(item["_id"] for item in items)

    def thinking(self):
        """Each thinking block that the API will read, with its message."""
        found = []
        for turn in self.messages:
            for block in turn["content"]:
                if block["type"] in THINKING:
                    found.append((turn, block))
                elif block["type"] == "compaction":
                    found.clear()
        return found

    def paths(self):
        paths = {}
        for section in SECTIONS:
            for i, item in enumerate(getattr(self, section)):
                paths[item["_id"]] = f"{section}.{i}"
        for i, turn in enumerate(self.messages):
            for j, block in enumerate(turn["content"]):
                paths[block["_id"]] = f"messages.{i}.content.{j}"
        return paths

    def edits_before(self, block):
        """Place and cause of each edit made ahead of a block since it was produced, in order."""
        paths = self.paths()
        limit = order(paths[block["_id"]])
        edits = []
        for edit in self.planted:
            if edit.tick < block["_id"] or not {edit.anchor, edit.reach or edit.anchor} <= set(
                paths
            ):
                continue
            parent, _, index = paths[edit.anchor].rpartition(".")
            path = f"{parent}.{int(index) + edit.past}"
            if edit.cause in CHAIN_CAUSES or edit.reach == edit.anchor:
                applies = edit.reach == block["_id"] and block is not self.thinking()[0][1]
            else:
                applies = order(paths[edit.reach] if edit.reach else path) <= limit
            if applies:
                moves = UNSEEN_MOVES if edit.anchor > block["_id"] else {}
                edits.append((path, moves.get(edit.cause, edit.cause)))
        # A removed tool stood ahead of the one that now has its index.
        return sorted(edits, key=lambda edit: (order(edit[0]), edit[1] != "tool_set_changed"))
