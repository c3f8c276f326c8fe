"""Server-side context editing: it changes what the model and the cache see, never binding."""

from .prompt import count_tokens
from .request import THINKING, Json, Placed

PLACEHOLDER = "[Tool result cleared]"


def edit_context(blocks: list[Placed], edits: list[Json]) -> tuple[list[Placed], list[Json]]:
    """The blocks that remain, and the response's `applied_edits`."""
    applied = []
    for edit in edits:
        if edit["type"].startswith("clear_tool_uses"):
            counter, (edited, count) = "cleared_tool_uses", _clear_tool_uses(blocks, edit)
        elif edit["type"].startswith("clear_thinking"):
            counter, (edited, count) = "cleared_thinking_turns", _clear_thinking(blocks, edit)
        else:
            continue
        saved = max(0, _tokens(blocks) - _tokens(edited))
        if count and saved >= (edit.get("clear_at_least") or {}).get("value", 0):
            applied.append({"type": edit["type"], counter: count, "cleared_input_tokens": saved})
            blocks = edited
    return blocks, applied


def _tokens(blocks: list[Placed]) -> int:
    return count_tokens([placed.block for placed in blocks])


def _clear_tool_uses(blocks: list[Placed], edit: Json) -> tuple[list[Placed], int]:
    calls = [placed.block for placed in blocks if placed.block["type"] == "tool_use"]
    trigger = edit.get("trigger") or {"type": "input_tokens", "value": 100_000}
    if (len(calls) if trigger["type"] == "tool_uses" else _tokens(blocks)) <= trigger["value"]:
        return blocks, 0
    old = calls[: max(0, len(calls) - (edit.get("keep") or {"value": 3})["value"])]
    cleared = {call["id"] for call in old if call["name"] not in (edit.get("exclude_tools") or ())}
    return [
        placed._replace(block={**placed.block, "content": PLACEHOLDER})
        if placed.block.get("tool_use_id") in cleared
        else placed
        for placed in blocks
    ], len(cleared)


def _clear_thinking(blocks: list[Placed], edit: Json) -> tuple[list[Placed], int]:
    keep = edit.get("keep") or {"value": 1}
    if keep == "all" or "value" not in keep:
        return blocks, 0
    turns = list(dict.fromkeys(id(p.message) for p in blocks if p.block["type"] in THINKING))
    old = set(turns[: -keep["value"]])
    kept = [p for p in blocks if not (p.block["type"] in THINKING and id(p.message) in old)]
    return kept, len(old)
