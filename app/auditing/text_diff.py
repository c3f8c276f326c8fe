"""Shows the text that differs at a changed path, from the two calls themselves."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import unified_diff
from itertools import groupby
from typing import Any, NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from prefixwatch.collector.builder import read_content
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.position import Position
from prefixwatch.core.findings import Change

_CONTEXT_CHARS = 60
_MAX_CHARS = 240
_MAX_LINES = 14
_MAX_RUN = 5
_MAX_COMPARED_LINES = 500  # difflib takes quadratic time


Reread = Callable[[Collection[Position]], Iterable[tuple[Position, Call]]]
"""An audit keeps fingerprints only, so the few calls to show are read again."""


class Edit(NamedTuple):
    change: Change
    producer: Position
    failing: Position


def text_diffs(edits: Sequence[Edit], reread: Reread) -> Iterator[list[str]]:
    """The lines for each edit. Of each call, only the text at the changed paths is kept."""
    paths: dict[Position, set[str | None]] = defaultdict(set)
    for change, producer, failing in edits:
        paths[producer].add(change.produced_path)
        paths[failing].add(change.path)
    texts = {}
    for source, call in reread(paths):
        if content := whole_content(call):
            for path in paths[source]:
                with suppress(RecursionError):
                    texts[source, path] = _text(value_at(content, path))
    for change, producer, failing in edits:
        old, new = texts.get((producer, change.produced_path)), texts.get((failing, change.path))
        yield [] if old is None or new is None else _diff(old, "" if change.removed else new)


def whole_content(call: Call) -> dict[str, Any]:
    """The request, with the reply as its last message. Empty if it cannot be read."""
    request, reply = read_content(call)
    if not isinstance(messages := request.get("messages"), list):
        return {}
    messages.append({"role": "assistant", "content": reply.get("content")})
    return request


def _diff(old: str, new: str) -> list[str]:
    before, after = _around_change(old, new)
    lines = [line for line in unified_diff(before, after, n=1, lineterm="") if line[:2] != "@@"][2:]
    shown = []
    # A long removal must leave room for what took its place.
    for sign, group in groupby(lines, lambda line: line[0]):
        run = [line if len(line) <= _MAX_CHARS else f"{line[:_MAX_CHARS]}..." for line in group]
        shown += run if len(run) <= _MAX_RUN else [*run[: _MAX_RUN - 1], f"{sign}..."]
    return shown if len(shown) <= _MAX_LINES else [*shown[:_MAX_LINES], "..."]


def _around_change(old: str, new: str) -> tuple[list[str], list[str]]:
    """The lines of each, less most of the text that they share at either end."""
    shared = Prefix.similarity(old, new)
    start = max(shared - _CONTEXT_CHARS, 0)
    tail = max(Postfix.similarity(old[shared:], new[shared:]) - _CONTEXT_CHARS, 0)
    before, after = (
        f"{'...' * bool(start)}{text[start : len(text) - tail]}{'...' * bool(tail)}".splitlines()
        for text in (old, new)
    )
    return before[:_MAX_COMPARED_LINES], after[:_MAX_COMPARED_LINES]


def value_at(value: Any, path: str | None) -> Any:
    if not path:
        return None
    for step in path.split("."):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list):
            value = value[int(step)] if int(step) < len(value) else None
    return value


def _text(value: Any) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case list():
            return "\n".join(map(_text, value))
        case {"type": "text", "text": str(text)}:
            return text
        case {"role": str(role), "content": content, **others} if not others:
            return f"{role}: {_text(content)}"
        case {"type": "thinking" | "redacted_thinking" as kind}:
            return f"[{kind}]"
        case {"type": "tool_result", "content": content, **others}:
            return f"{_text(content)}\n{_text(others)}"
        case dict():
            value = {name: item for name, item in value.items() if name != "cache_control"}
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
