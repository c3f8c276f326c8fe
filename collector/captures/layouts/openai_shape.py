"""Translates the chat completions in LiteLLM's logs into what LiteLLM sends to Claude and gets."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from prefixwatch.collector.wire.values import (
    Object,
    as_count,
    as_list,
    as_object,
    as_text,
    dig,
    parse,
)

_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
_ROLES = {"assistant": "assistant", "system": "system", "developer": "system"}


def prompt(messages: list[Any], tools: list[Any]) -> Object:
    """`system`, `messages` and `tools`. Messages of one role are joined, as LiteLLM joins them."""
    turns = [(_ROLES.get(as_text(dig(x, "role")), "user"), _blocks(as_object(x))) for x in messages]
    joined: list[Object] = [
        {"role": role, "content": [block for _, blocks in run for block in blocks]}
        for role, run in groupby(turns, itemgetter(0))
    ]
    system = joined.pop(0)["content"] if joined and joined[0]["role"] == "system" else None
    return {"system": system, "messages": joined, "tools": list(map(_tool, tools))}


def reply(response: Object) -> Object:
    choice = next(iter(as_list(response.get("choices"))), None)
    message, usage = as_object(dig(choice, "message")), as_object(response.get("usage"))
    read = as_count(usage.get("cache_read_input_tokens"))
    written = as_count(usage.get("cache_creation_input_tokens"))
    finish = as_text(dig(choice, "finish_reason"))
    return {
        **as_object(message.get("provider_specific_fields")),
        "id": response.get("id"),
        "model": response.get("model"),
        "content": _blocks(message),
        "stop_reason": _STOP_REASONS.get(finish, finish),
        "usage": {
            **usage,
            "input_tokens": as_count(usage.get("prompt_tokens")) - read - written,
            "output_tokens": usage.get("completion_tokens"),
            "cache_creation": dig(usage, "prompt_tokens_details", "cache_creation_token_details"),
        },
    }


def _blocks(message: Object) -> list[Any]:
    content = message.get("content")
    if message.get("role") == "tool":
        result = {"tool_use_id": message.get("tool_call_id"), "content": content}
        blocks = [{"type": "tool_result", **result}]
    else:
        said = [{"type": "text", "text": content}] if as_text(content) else as_list(content)
        calls = map(_tool_use, as_list(message.get("tool_calls")))
        blocks = [*as_list(message.get("thinking_blocks")), *said, *calls]
    if blocks and (breakpoint := message.get("cache_control")):
        blocks[-1] = as_object(blocks[-1]) | {"cache_control": breakpoint}
    return blocks


def _tool_use(call: Any) -> Object:
    return {
        "type": "tool_use",
        "id": dig(call, "id"),
        "name": dig(call, "function", "name"),
        "input": parse(as_text(dig(call, "function", "arguments")).encode()) or {},
    }


def _tool(tool: Any) -> Any:
    if not (function := as_object(dig(tool, "function"))):
        return tool
    return {
        "name": function.get("name"),
        "description": function.get("description"),
        "input_schema": function.get("parameters"),
        "cache_control": tool.get("cache_control") or function.get("cache_control"),
    }
