"""Assembles a response of any platform, streamed or not, into one Messages API message."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from prefixwatch.collector.call import Body
from prefixwatch.collector.wire import converse, framing
from prefixwatch.collector.wire.routes import Route
from prefixwatch.collector.wire.values import (
    Object,
    as_count,
    as_list,
    as_object,
    as_text,
    dig,
    parse,
)

# The deltas that add to a string, and the field in which each carries its piece.
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def response_bytes(body: Body) -> bytes:
    """Captures hold a stream as a JSON string."""
    data = bytes(body)
    return as_text(parse(data)).encode() if data.startswith(b'"') else data


def read_reply(route: Route, body: Body) -> Object:
    """The message or the error. The body says what it is, as captures often lack the header."""
    data = response_bytes(body).lstrip()
    if data.startswith((b"{", b"[")):
        value = parse(data)
        # Google wraps some errors in a list.
        reply = as_object(value[0] if as_list(value) else value)
        return converse.reply(reply) if route.converse and "output" in reply else reply
    if not data.startswith(b"\0"):
        return _assemble(framing.server_sent_events(data))
    if route.converse:
        return _assemble(converse.events(framing.aws_events(data)))
    return _assemble(framing.invoke_events(data))


def _assemble(events: Iterable[Any]) -> Object:
    """Only finished blocks are kept, since only they can be sent back."""
    message: Object = {}
    usage: Object = {}
    content: list[Object] = []
    blocks: dict[int, Object] = {}
    pieces: defaultdict[tuple[int, str], list[Any]] = defaultdict(list)
    for event in events:
        try:
            kind = event["type"]
            if kind == "content_block_delta":
                delta = event["delta"]
                if field := _PIECES.get(delta["type"]):
                    pieces[event["index"], field].append(delta[field])
                else:
                    _apply(blocks[event["index"]], delta)
            elif kind == "content_block_start":
                blocks[event["index"]] = block = event["content_block"]
                if block["type"] == "fallback":
                    message["model"] = dig(block, "to", "model")
            elif kind == "content_block_stop" and not event.get("incomplete"):
                index = as_count(event["index"])
                content.append(_finish(blocks.pop(index), index, pieces))
            elif kind == "message_start":
                message.update(event["message"])
                usage.update(as_object(message.get("usage")))
                content.extend(as_list(message.get("content")))
            elif kind == "message_delta":
                # Counts are cumulative, and whatever a delta leaves out still stands.
                usage.update(_present(event.get("usage")))
                message.update(_present(event), **_present(event.get("delta")))
            elif kind == "error":
                message["error"] = event["error"]
        except (AttributeError, KeyError, TypeError, ValueError):
            continue  # one malformed event should not cost the rest
    message.pop("delta", None)
    return {**message, "type": "message", "content": content, "usage": usage}


def _present(fields: Any) -> Object:
    return {name: value for name, value in as_object(fields).items() if value is not None}


def _apply(block: Object, delta: Object) -> None:
    if delta["type"] == "citations_delta":
        block["citations"] = [*as_list(block.get("citations")), delta["citation"]]
        return
    # A signature or a compaction arrives whole, while connector text arrives in pieces.
    whole = delta["type"] in ("signature_delta", "compaction_delta")
    for name, value in delta.items():
        if name != "type":
            joins = not whole and type(value) is str
            block[name] = as_text(block.get(name)) + value if joins else value


def _finish(block: Object, index: int, pieces: dict[tuple[int, str], list[Any]]) -> Object:
    for field in _PIECES.values():
        if (index, field) in pieces and (text := "".join(filter(None, pieces.pop((index, field))))):
            if field == "partial_json":
                block["input"] = parse(text.encode())
            else:
                block[field] = as_text(block.get(field)) + text
    return block
