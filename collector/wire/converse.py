"""Translates Bedrock's Converse API into the Messages API that it stands in front of."""

from collections.abc import Iterable, Iterator
from typing import Any

from prefixwatch.collector.wire.values import (
    Object,
    as_count,
    as_list,
    as_object,
    as_text,
    dig,
)


def message(source: Any) -> Object:
    return {**as_object(source), "content": blocks(dig(source, "content"))}


def blocks(source: Any) -> list[Object]:
    """Content, system blocks or tools. A cache point becomes a mark on the block before it."""
    result: list[Object] = []
    for item in as_list(source):
        point = dig(item, "cachePoint")
        if point is None:
            result.append(_block(as_object(item)))
        elif result:
            result[-1]["cache_control"] = {"type": "ephemeral", "ttl": dig(point, "ttl") or "5m"}
    return result


def tool_choice(source: Any) -> Object | None:
    for kind, fields in as_object(source).items():
        return {"type": kind, **as_object(fields)}
    return None


def reply(source: Object) -> Object:
    return {
        **as_object(source.get("additionalModelResponseFields")),
        "content": blocks(dig(source, "output", "message", "content")),
        "stop_reason": source.get("stopReason"),
        "usage": _usage(source),
    }


def events(source: Iterable[tuple[str, Object]]) -> Iterator[Object]:
    """The Messages stream that says the same as a Converse stream."""
    started = set()
    for name, event in source:
        index = as_count(event.get("contentBlockIndex"))
        if name == "messageStart":
            yield {"type": "message_start", "message": {}}
        elif name == "contentBlockStart":
            started.add(index)
            block = _block(as_object(event.get("start")))
            yield {"type": "content_block_start", "index": index, "content_block": block}
        elif name == "contentBlockDelta":
            block, delta = _delta(as_object(event.get("delta")))
            if index not in started:  # only tool calls announce themselves
                started.add(index)
                yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        elif name == "contentBlockStop":
            yield {"type": "content_block_stop", "index": index}
        elif name == "messageStop":
            extra = as_object(event.get("additionalModelResponseFields"))
            delta = {"stop_reason": event.get("stopReason")}
            yield {**extra, "type": "message_delta", "delta": delta}
        elif name == "metadata":
            yield {"type": "message_delta", "usage": _usage(event)}
        elif name == "error":
            yield event


def _block(source: Object) -> Object:
    """A Converse block is an object with one member, named for its type."""
    name, value = next(((k, v) for k, v in source.items() if v is not None), ("", None))
    fields = as_object(value)
    if name == "text":
        return {"type": "text", "text": value}
    if name == "reasoningContent":
        if data := fields.get("redactedContent"):
            return {"type": "redacted_thinking", "data": data}
        text = as_object(fields.get("reasoningText"))
        return {
            "type": "thinking",
            "thinking": text.get("text"),
            "signature": text.get("signature"),
        }
    if name == "toolUse":
        return {
            "type": "server_tool_use" if fields.get("type") == "server_tool_use" else "tool_use",
            "id": fields.get("toolUseId"),
            "name": fields.get("name"),
            "input": fields.get("input", {}),
        }
    if name == "toolResult":
        return {
            "type": "tool_result",
            "tool_use_id": fields.get("toolUseId"),
            "content": blocks(fields.get("content")),
            "is_error": fields.get("status") == "error",
        }
    if name == "toolSpec":
        rest = {key: item for key, item in fields.items() if key != "inputSchema"}
        return {**rest, "input_schema": dig(fields, "inputSchema", "json")}
    if name == "citationsContent":
        # A stream gives the text and its citations apart, so only the text can be compared.
        parts = as_list(fields.get("content"))
        return {"type": "text", "text": "".join(as_text(dig(part, "text")) for part in parts)}
    if name in ("image", "document"):
        return {**fields, "type": name}
    return {"type": name, "value": value}


def _delta(source: Object) -> tuple[Object, Object]:
    """The block that this delta would open, and the delta itself."""
    if "toolUse" in source:
        return {}, {"type": "input_json_delta", "partial_json": dig(source, "toolUse", "input")}
    if "reasoningContent" not in source:
        return {"type": "text"}, {"type": "text_delta", "text": source.get("text")}
    reasoning = as_object(source["reasoningContent"])
    if "redactedContent" in reasoning:
        return _block(source), {}
    if "signature" in reasoning:
        return {"type": "thinking"}, {"type": "signature_delta", **reasoning}
    return {"type": "thinking"}, {"type": "thinking_delta", "thinking": reasoning.get("text")}


def _usage(source: Object) -> Object:
    usage = as_object(source.get("usage"))
    details = as_list(usage.get("cacheDetails"))
    one_hour = sum(
        as_count(item.get("inputTokens")) for item in details if dig(item, "ttl") == "1h"
    )
    return {
        "input_tokens": usage.get("inputTokens"),
        "output_tokens": usage.get("outputTokens"),
        "cache_read_input_tokens": usage.get("cacheReadInputTokens"),
        "cache_creation_input_tokens": usage.get("cacheWriteInputTokens"),
        "cache_creation": {"ephemeral_1h_input_tokens": one_hour},
        "service_tier": dig(source, "serviceTier", "type"),
    }
