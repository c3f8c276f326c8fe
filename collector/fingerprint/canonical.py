"""Reduces a block to what the API compares, so that two spellings of it get one digest."""

from typing import Any

from prefixwatch.collector.wire.values import Object, as_text, dig
from prefixwatch.core.fingerprints.records import BREAKPOINT, ONE_HOUR, URL_SOURCE

# Above the record's own flags, which take one byte.
HAS_IMAGE = 256
HAS_DOCUMENT = 512
CITATIONS_ON = 1024

# Fields that the API defines. Any other, such as a tool's input or schema, is kept as it is.
_STRUCTURE = frozenset(
    {
        *("caller", "citations", "content", "default_config", "definition", "from"),
        *("output_config", "source", "to", "tool", "tool_changes", "tool_references", "tools"),
        "user_location",
    }
)
_DEFAULTS: Object = {
    "caller": {"type": "direct"},
    "citations": [],
    "clear_at": "never",
    "defer_loading": False,
    "is_error": False,
    "output_config": {},
    "strict": False,
    "type": "custom",
}
# The SDK adds the first to text it has parsed. The API ignores the second on the way back.
_NOT_COMPARED = {"text": "parsed_output", "fallback": "trigger"}
_MEDIA = {"image": HAS_IMAGE, "document": HAS_DOCUMENT}
_TOOL_RESULTS = ("tool_result", "mcp_tool_result")


class Canonical:
    """One block's canonical form, and what was noticed on the way to it."""

    __slots__ = ("flags", "references", "value")

    def __init__(self, block: Object) -> None:
        self.flags = 0
        self.references: list[str] = []
        """The names of the tools that the block loads."""
        self.value = self._object(block)

    def _object(self, source: Object) -> Object:
        result = {}
        for name, value in source.items():
            if value is None:
                continue
            if name == "cache_control":
                self.flags |= _breakpoint_flags(value)
                continue
            if name in _STRUCTURE and type(value) is not str:
                value = self._nested(value)
            if name not in _DEFAULTS or value != _DEFAULTS[name]:
                result[name] = value

        kind = as_text(result.get("type"))
        if kind in _TOOL_RESULTS:
            _simplify_content(result)
        elif kind in _NOT_COMPARED:
            result.pop(_NOT_COMPARED[kind], None)
        elif kind == "url":
            self.flags |= URL_SOURCE
            result.pop("url", None)
        elif kind == "tool_reference":
            self.references.append(as_text(result.get("tool_name") or result.get("name")))
        elif kind in _MEDIA or kind == "search_result":
            self.flags |= _MEDIA.get(kind, 0)
            if dig(result, "citations", "enabled"):
                self.flags |= CITATIONS_ON
        return result

    def _nested(self, value: Any) -> Any:
        if type(value) is dict:
            return self._object(value)
        if type(value) is list:
            return [self._object(item) if type(item) is dict else item for item in value]
        return value


def is_canonical(block: Any) -> bool:
    """Most blocks have only their required fields, which `Canonical` leaves as they are."""
    kind = block.get("type") if type(block) is dict else None
    if kind == "thinking":
        return (
            len(block) == 3 and type(block.get("thinking")) is type(block.get("signature")) is str
        )
    if kind == "text":
        return len(block) == 2 and type(block.get("text")) is str
    if kind == "tool_use":
        named = type(block.get("id")) is type(block.get("name")) is str
        return len(block) == 4 and named and block.get("input") is not None
    if kind == "tool_result" and (content := block.get("content")):
        return len(block) == 3 and type(content) is type(block.get("tool_use_id")) is str
    return False


def _breakpoint_flags(cache_control: Any) -> int:
    return BREAKPOINT | ONE_HOUR if dig(cache_control, "ttl") == "1h" else BREAKPOINT


def _simplify_content(result: Object) -> None:
    """One plain text block is its string, and nothing is nothing however it is spelled."""
    content = result.get("content")
    if type(content) is list and len(content) == 1:
        only = content[0]
        if dig(only, "type") == "text" and only.keys() == {"type", "text"}:
            content = result["content"] = only["text"]
    if not content:
        result.pop("content", None)
