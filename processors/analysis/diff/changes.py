"""Every difference between a request and an exchange that it builds on, in the API's order."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from prefixwatch.core.causes import Edit
from prefixwatch.core.findings import Change
from prefixwatch.processors.analysis.diff.agents import mark_agent_switch
from prefixwatch.processors.analysis.diff.chain_changes import (
    chain_change,
    misplaced,
    separator_changes,
)
from prefixwatch.processors.analysis.diff.head_changes import system_changes, tool_changes
from prefixwatch.processors.analysis.diff.hoisting import mark_hoisted
from prefixwatch.processors.analysis.diff.message_changes import message_changes
from prefixwatch.processors.analysis.lookup.history import History

SHORTENINGS: set[Edit] = {"tail_kept", "rolling_truncation", "messages_removed"}
"""The edits that make a history shorter by whole turns."""

_SECTIONS = ("tools", "system", "messages")


def content_changes(old: History, old_end: int, new: History, new_end: int) -> list[Change]:
    """What binding compares, up to two positions that stand for one point in the conversation."""
    if (old, old_end, new_end) not in new.comparisons:
        new.comparisons[old, old_end, new_end] = _compare(old, old_end, new, new_end)
    return new.comparisons[old, old_end, new_end]


def _compare(old: History, old_end: int, new: History, new_end: int) -> list[Change]:
    loaded = old.loaded_tools(old_end) | new.loaded_tools(new_end)
    system = list(system_changes(old, new))
    messages = message_changes(old, old_end, new, new_end)
    changes = merge([*tool_changes(old, new, loaded), *system, *messages])
    return mark_agent_switch(mark_hoisted(changes, old, new), old, new) if system else changes


def block_changes(produced: History, request: History, position: int) -> list[Change]:
    """Why the thinking block at `position` would fail.

    A gap in the chain of thinking is named only if the rest of the content is unchanged.
    """
    produced_at = produced.position_of(request.links[position])
    if produced_at is None:
        return []
    points = produced, produced_at, request, position
    if changes := content_changes(*points) + separator_changes(*points):
        in_messages = changes[0].path.startswith("messages")
        return [moved] if in_messages and (moved := misplaced(*points)) else changes
    change = chain_change(*points)
    return [change] if change else []


def changes_since(predecessor: History, request: History) -> list[Change]:
    """What a request changed in the prompt and the reply that it continues, thinking aside."""
    return content_changes(predecessor, len(predecessor.blocks), request, request.replied)


def merge(changes: Iterable[Change]) -> list[Change]:
    """Keeps the first change at each path, in the API's order.

    A later one takes over if it shows that something moved, which the first could not see.
    """
    by_path: dict[str, Change] = {}
    for change in changes:
        first = by_path.setdefault(change.path, change)
        if change.cause in ("messages_reordered", "system_message_hoisted"):
            by_path[change.path] = replace(first, cause=change.cause, detail=change.detail)
        elif _is_another_tool(change, first):
            detail, tools = f"{first.detail}; {change.detail}", first.tools + change.tools
            by_path[change.path] = replace(first, detail=detail, tools=tools)
    return [by_path[path] for path in sorted(by_path, key=path_order)]


def _is_another_tool(change: Change, first: Change) -> bool:
    """A removed tool has the same path as the next one, so one path can have two changes.

    tools [a, b] -> [c]: at tools.0, a was removed, b was removed and c was added.
    """
    return first.removed and not set(change.tools).issubset(first.tools)


@lru_cache(maxsize=4096)
def path_order(path: str) -> tuple[int, ...]:
    section, *parts = path.split(".")
    return _SECTIONS.index(section), *(int(part) for part in parts if part != "content")
