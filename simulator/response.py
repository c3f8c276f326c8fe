"""A response, as one JSON document or as server-sent events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from .binding import Failure
from .request import Json

_DELTA_CHARACTERS = 24
_AT_STOP = ("stop_reason", "stop_sequence", "stop_details")
_ONLY_AT_START = ("cache_creation", "service_tier", "speed", "inference_geo")
_ONLY_AT_END = ("iterations", "output_tokens_details", "server_tool_use")


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    body: bytes
    # What a client can't always see: the whole message, streamed or not, and every failed block.
    message: Json | None = None
    failures: list[Failure] = field(default_factory=list)
    # Delays in seconds, which only the HTTP server waits out.
    latency: float = 0
    pace: float = 0

    @property
    def streamed(self) -> bool:
        return self.headers["content-type"].startswith("text/event-stream")

    def json(self) -> Any:
        return msgspec.json.decode(self.body)


def event_stream(message: Json, opening_report: Json) -> bytes:
    """After a fallback, the report that the stream opens with is replaced at its end."""
    return b"".join(
        b"event: %b\ndata: %b\n\n" % (event["type"].encode(), msgspec.json.encode(event))
        for event in _events(message, opening_report)
    )


def _without(fields: Json, names: tuple[str, ...]) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def _events(message: Json, opening_report: Json) -> Iterator[Json]:
    usage = message["usage"]
    start = _without(message, ("context_management",)) | dict.fromkeys(_AT_STOP) | opening_report
    opening = _without(usage, _ONLY_AT_END) | {"output_tokens": 1}
    yield {"type": "message_start", "message": start | {"content": [], "usage": opening}}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        empty, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    end = {
        "type": "message_delta",
        "delta": {name: message[name] for name in _AT_STOP},
        "usage": _without(usage, _ONLY_AT_START),
    }
    if "context_management" in message:
        end["context_management"] = message["context_management"]
    if "input_transformations" in message and any(
        b["type"] == "fallback" for b in message["content"]
    ):
        end["input_transformations"] = message["input_transformations"]
    yield end
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """The fields that start empty, and the deltas that fill them."""
    match block["type"]:
        case "text":
            cited = [
                {"type": "citations_delta", "citation": c} for c in block.get("citations") or ()
            ]
            empty: Json = {"text": "", "citations": []} if cited else {"text": ""}
            return empty, cited + _pieces("text_delta", "text", block["text"])
        case "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            pieces = _pieces("thinking_delta", "thinking", block["thinking"])
            return {"thinking": "", "signature": ""}, [*pieces, signature]
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            arguments = msgspec.json.encode(block["input"]).decode() if block["input"] else ""
            return {"input": {}}, _pieces("input_json_delta", "partial_json", arguments)
        case "compaction" if not block.get("signature"):
            return {"content": None}, [{"type": "compaction_delta", "content": block["content"]}]
    return {}, []


def _pieces(kind: str, name: str, value: str) -> list[Json]:
    starts = range(0, len(value) or 1, _DELTA_CHARACTERS)
    return [{"type": kind, name: value[i : i + _DELTA_CHARACTERS]} for i in starts]
