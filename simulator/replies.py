"""What the model says: scripted by the caller, or a default that keeps an agent loop going."""

import re
from dataclasses import dataclass, field
from typing import Any

from .request import Json, Request, as_blocks


@dataclass
class Reply:
    """One scripted response. Signatures and tool-call ids are filled in when it is sent."""

    # None gives the default content.
    content: list[Json] | None = None
    stop_reason: str | None = None
    # Merged over the computed usage, for `server_tool_use`, `iterations` and the like.
    usage: Json = field(default_factory=dict)
    # Seconds until the response begins. Until then its cache writes can't be read.
    latency: float = 0
    # Seconds between the events of a stream.
    pace: float = 0

    @property
    def fallback_model(self) -> str | None:
        """The model that finishes the reply, if another one declined."""
        markers = [block for block in self.content or () if block["type"] == "fallback"]
        return markers[-1]["to"]["model"] if markers else None


def thinking(summary: str = "") -> Json:
    return {"type": "thinking", "thinking": summary}


def redacted_thinking() -> Json:
    return {"type": "redacted_thinking"}


def text(value: str) -> Json:
    return {"type": "text", "text": value}


def tool_use(name: str, /, **arguments: Any) -> Json:
    return {"type": "tool_use", "name": name, "input": arguments}


def default_content(request: Request) -> list[Json]:
    content = [] if request.setting("thinking").get("type") == "disabled" else [thinking()]
    turns = [message for message in request.body["messages"] if message["role"] == "user"]
    last = as_blocks(turns[-1].get("content")) if turns else []
    answered = any(block["type"] == "tool_result" for block in last)
    said = "\n".join(block["text"] for block in last if block["type"] == "text")
    repeat = re.search(r"\brepeat\b", said, re.IGNORECASE)

    choice = request.setting("tool_choice")
    tools = [t for t in request.tools if "input_schema" in t and not t.get("defer_loading")]
    if choice.get("type") == "tool":
        tools = [tool for tool in request.tools if tool.get("name") == choice.get("name")]
    forced = choice.get("type") in ("any", "tool")
    if tools and (forced or not (answered or repeat or choice.get("type") == "none")):
        example = _example(tools[0].get("input_schema"))
        arguments = example if isinstance(example, dict) else {}
        return [*content, tool_use(str(tools[0].get("name")), **arguments)]
    return [*content, text(said if repeat else f"This is simulated reply {len(turns)}.")]


def _example(schema: Any) -> Any:
    match schema:
        case {"enum": [first, *_]}:
            return first
        case {"properties": dict(properties), "required": list(required)}:
            return {name: _example(item) for name, item in properties.items() if name in required}
        case {"type": str(kind)}:
            examples = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}
            return examples.get(kind, "example")
    return "example"
