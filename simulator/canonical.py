"""The two readings of a block: what binding compares, and what the cache compares."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from .request import Json, as_blocks

_sorted = msgspec.json.Encoder(order="sorted").encode

_DEFAULTS: Json = {
    "is_error": False,
    "caller": {"type": "direct"},
    "citations": [],
    "defer_loading": False,
    "clear_at": "never",
}
# These hold the caller's own JSON, where a null is a value and key order reaches the model.
_VERBATIM = ("input", "input_schema")


def digest(value: Any, after: int = 0) -> int:
    return xxh3_64_intdigest(_sorted(value), after)


def is_blank(block: Json) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def bound(block: Json, urls: Mapping[str, str]) -> Json:
    """Binding also forgives key order, `1.0` for `1`, and whitespace around text."""
    fields = _fields(block, urls)
    if fields.get("type") == "text":
        fields["text"] = fields["text"].strip()
    for name in _VERBATIM:
        if name in fields:
            fields[name] = _whole_numbers(fields[name])
    return fields


def rendered(block: Json, urls: Mapping[str, str]) -> bytes:
    fields = _fields(block, urls)
    for name in _VERBATIM:
        if name in fields:
            fields[name] = msgspec.Raw(msgspec.json.encode(fields[name]))
    return _sorted(fields)


def message_fields(message: Json) -> Json:
    """What a message says besides its content: its role, `clear_at`, per-message effort."""
    return {k: v for k, v in message.items() if k != "content" and _counts(k, v)}


def referenced_tools(value: Any) -> Iterator[str]:
    """Names of the tools that a block calls, loads or finds."""
    if isinstance(value, list):
        for item in value:
            yield from referenced_tools(item)
    elif isinstance(value, dict):
        if value.get("type") in ("tool_reference", "tool_use"):
            yield value.get("tool_name") or value["name"]
        else:
            yield from referenced_tools(list(value.values()))


def _counts(name: str, value: Any) -> bool:
    return value is not None and name != "cache_control" and value != _DEFAULTS.get(name)


def _fields(block: Json, urls: Mapping[str, str]) -> Json:
    fields = {
        name: value if type(value) is str or name in _VERBATIM else _nested(value, urls)
        for name, value in block.items()
        if _counts(name, value)
    }
    kind = fields.get("type")
    if kind == "tool_result":
        fields["content"] = as_blocks(fields.get("content") or None)
    elif kind == "url":
        # The fetched bytes count, so a freshly signed address changes nothing.
        fields["url"] = urls.get(fields["url"].partition("?")[0], "")
    elif kind == "custom":
        del fields["type"]
    return fields


def _nested(value: Any, urls: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return _fields(value, urls)
    if isinstance(value, list):
        return [_nested(item, urls) for item in value]
    return value


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
