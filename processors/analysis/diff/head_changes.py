"""What differs in `tools` and `system` between a producing exchange and a later request."""

from collections import Counter
from collections.abc import Iterator

from rapidfuzz.distance import Prefix

from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.columns import positions
from prefixwatch.core.fingerprints.records import (
    IGNORED,
    LINE_CHARS,
    PLAIN_STRING,
    Block,
    Kind,
    has_billing_line,
    link_id,
    split_lines,
)
from prefixwatch.processors.analysis.diff.alignment import describe_edit, pairs
from prefixwatch.processors.analysis.lookup.history import History

_BILLING_SLACK = 16  # bytes


def tool_changes(old: History, new: History, loaded: set[int]) -> Iterator[Change]:
    """Tools are a set keyed by name. A deferred one counts only if its name's link is in `loaded`.

    [a, b] -> [b, a]   no change
    [a, b] -> [a]      tool_set_changed at tools.1
    [a, b] -> [a, b']  tool_schema_changed at tools.1
    """
    if old.exchange.tools == new.exchange.tools:
        return
    before, after = tools_by_name(old), tools_by_name(new)

    def counts(name: str, tool: Block) -> bool:
        return tool.kind != Kind.DEFERRED_TOOL or link_id(name) in loaded

    # Removals come first: a removed tool stood ahead of the one that now has its index.
    index = 0
    for key, (old_index, tool) in before.items():
        name, produced = key[0], f"tools.{old_index}"
        if key in after:
            index = after[key][0] + 1
        elif counts(name, tool):
            detail = f"tool {name} removed"
            yield Change(f"tools.{index}", "tool_set_changed", detail, produced, True, (name,))
    for key, (index, tool) in after.items():
        name, path = key[0], f"tools.{index}"
        if key not in before:
            if counts(name, tool):
                yield Change(path, "tool_set_changed", f"tool {name} added", tools=(name,))
            continue
        old_index, old_tool = before[key]
        if (old_tool.kind == Kind.DEFERRED_TOOL) != (tool.kind == Kind.DEFERRED_TOOL):
            detail = f"defer_loading toggled on tool {name}"
            yield Change(path, "tool_set_changed", detail, f"tools.{old_index}", tools=(name,))
        elif old_tool.digest != tool.digest and counts(name, tool):
            detail = f"tool {name}: {describe_edit(old_tool, tool)}"
            yield Change(path, "tool_schema_changed", detail, f"tools.{old_index}", tools=(name,))


def tools_by_name(history: History) -> dict[tuple[str, int], tuple[int, Block]]:
    """Each tool's index and record. Names can repeat, so the key also counts earlier namesakes."""
    seen: Counter[str] = Counter()
    tools = {}
    for index, (name, tool) in enumerate(zip(history.tool_names, history.tools, strict=True)):
        tools[name, seen[name]] = index, tool
        seen[name] += 1
    return tools


def system_changes(old: History, new: History) -> Iterator[Change]:
    """Each block of `system` that was changed, added or removed.

    [rules, "It is 10:04"] -> [rules, "It is 10:05"]  system_rerendered at system.1
    """
    if old.exchange.system == new.exchange.system:
        return
    before, after = _compared(old, new), _compared(new, old)
    old_ids, new_ids = old.system.digests_with_roles(), new.system.digests_with_roles()
    index = 0
    for old_at, new_at in pairs([old_ids[at] for at in before], [new_ids[at] for at in after]):
        old_index = None if old_at is None else before[old_at]
        produced = None if old_index is None else system_path(old, old_index)
        if new_at is None:
            yield Change(
                system_path(new, index), "system_rerendered", "system block removed", produced, True
            )
            continue
        index = after[new_at]
        if old_index is None or old.system[old_index].digest != new.system[index].digest:
            detail = _describe(old, old_index, new, index)
            yield Change(system_path(new, index), "system_rerendered", detail, produced)
        index += 1


def system_path(history: History, index: int) -> str:
    is_list = history.system and not history.system.flags[0] & PLAIN_STRING
    return f"system.{index}" if is_list else "system"


def line_digests(history: History, index: int) -> list[str]:
    return split_lines(_lines(history, index))


def line_count(history: History, index: int) -> int:
    return len(_lines(history, index)) // LINE_CHARS


def _compared(history: History, other: History) -> list[int]:
    """The indexes of the blocks of `system` that count.

    The hook of 0.2.0 recorded a billing line as ordinary text. Beside a span that marks one, a
    first block of one line and of about the same size is taken to be that line too.
    """
    indexes = positions(history.system.flagged(IGNORED, 0))
    if indexes[:1] == [0] and has_billing_line(other.system) and line_count(history, 0) == 1:
        return indexes[abs(history.system[0].size - other.system[0].size) <= _BILLING_SLACK :]
    return indexes


def _describe(old: History, old_index: int | None, new: History, new_index: int) -> str:
    if old_index is None:
        return f"system block added, {new.system[new_index].size:,} bytes"
    detail = describe_edit(old.system[old_index], new.system[new_index])
    before, after = _lines(old, old_index), _lines(new, new_index)
    if not before or not after or before == after:
        return detail
    return f"line {Prefix.similarity(before, after) // LINE_CHARS + 1}: {detail}"


def _lines(history: History, index: int) -> str:
    blocks = history.exchange.system_lines.split(",")
    return blocks[index] if len(blocks) == len(history.system) else ""
