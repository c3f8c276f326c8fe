"""Simulated capture files of any size, written without the simulator because it is too slow."""

import random
from base64 import b64encode
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson

MODEL = "claude-fable-5-2"
ENGLISH = "the of file test error value return import function line result user data 42 and\n"
OTHER = "naïve größe 東京 データ проверка 😀 the result é\n"
DROPPED = {
    "type": "thinking_dropped",
    "path": "messages.1.content.0",
    "reason": "prefix_binding_mismatch",
}


class Mix(NamedTuple):
    turns: tuple[int, ...]
    """A conversation has one of these lengths."""
    broken: float = 0.01
    """The share of conversations whose `system` is edited."""
    tools: int = 20
    responses: bool = True


def write_traffic(path: Path, mix: Mix, size: int, seed: int) -> int:
    """Twenty conversations at once. Returns how many requests the API would have reported."""
    chance, reported = random.Random(seed), 0
    open_ones = [_conversation(chance, mix) for _ in range(20)]
    with path.open("wb") as file:
        while file.tell() < size:
            at = chance.randrange(len(open_ones))
            if turn := next(open_ones[at], None):
                file.write(turn[0])
                reported += turn[1]
            else:
                open_ones[at] = _conversation(chance, mix)
    return reported


def _conversation(chance: random.Random, mix: Mix) -> Iterator[tuple[bytes, bool]]:
    words = (OTHER if chance.random() < 0.2 else ENGLISH).split(" ")

    def text(most: int) -> str:
        return " ".join(chance.choices(words, k=chance.randrange(most // 4, most) // 5))

    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [
        {"name": f"tool_{n}", "description": ENGLISH * 5, "input_schema": schema}
        for n in range(mix.tools)
    ]
    system, streamed, turns = ENGLISH * 40, chance.random() < 0.5, chance.choice(mix.turns)
    # All requests after the edit fail. With no responses, it shows only from the third turn.
    edited_at = 1 if mix.responses else 2
    broken, start, cached = chance.random() < mix.broken, 1_798_000_000 + chance.randrange(10**5), 0
    messages, asked, stale = [], [{"type": "text", "text": text(2000)}], []
    for turn in range(turns):
        if chance.random() < 0.01:
            image = {"type": "base64", "media_type": "image/png", "data": _token(chance, 75_000)}
            asked.append({"type": "image", "source": image})
        if broken and turn == edited_at:
            system, cached = f"{system}It is {start}.", 0
            stale = [DROPPED]
        messages.append(orjson.Fragment(orjson.dumps({"role": "user", "content": asked})))
        call = f"toolu_{chance.randbytes(12).hex()}"
        content = [
            {"type": "thinking", "thinking": text(600), "signature": _token(chance, 400)},
            {"type": "text", "text": text(600)},
            {"type": "tool_use", "id": call, "name": "tool_0", "input": {"path": text(60)}},
        ]
        usage = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": 900}
        reply = {"id": f"msg_{call[6:]}", "type": "message", "model": MODEL, "content": content}
        reply |= {"usage": {"input_tokens": 4, "output_tokens": 300, **usage}}
        reply |= {"stop_reason": "tool_use", "input_transformations": stale}
        body = {"model": MODEL, "max_tokens": 4096, "system": system, "tools": tools}
        body |= {"cache_control": {"type": "ephemeral"}, "messages": messages}
        capture = {
            "time": datetime.fromtimestamp(start + 9 * turn, UTC),
            "request": {"url": "https://api.anthropic.com/v1/messages", "body": body},
        }
        if mix.responses:
            headers = {"request-id": f"req_{call[6:]}"}
            answer = "".join(_events(reply)) if streamed else reply
            capture["response"] = {"status": 200, "headers": headers, "body": answer}
        yield orjson.dumps(capture, option=orjson.OPT_APPEND_NEWLINE), bool(stale)
        messages.append(orjson.Fragment(orjson.dumps({"role": "assistant", "content": content})))
        asked = [{"type": "tool_result", "tool_use_id": call, "content": text(4000)}]
        cached += 900


def _token(chance: random.Random, size: int) -> str:
    return b64encode(chance.randbytes(size)).decode()


def _events(reply: dict[str, Any]) -> Iterator[str]:
    def event(kind: str, **fields: Any) -> str:
        return f"event: {kind}\ndata: {orjson.dumps({'type': kind, **fields}).decode()}\n\n"

    yield event("message_start", message=reply | {"content": [], "stop_reason": None})
    for index, block in enumerate(reply["content"]):
        if block["type"] == "tool_use":
            name, field, whole = "input_json", "partial_json", orjson.dumps(block["input"]).decode()
            yield event("content_block_start", index=index, content_block=block | {"input": {}})
        else:
            name = field = block["type"]
            whole = block[field]
            yield event("content_block_start", index=index, content_block=block | {field: ""})
        for at in range(0, len(whole), 20):
            delta = {"type": f"{name}_delta", field: whole[at : at + 20]}
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": reply["stop_reason"]}, usage={})
    yield event("message_stop")
