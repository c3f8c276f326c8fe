"""Canned Messages traffic, and its framings."""

import json
import struct
import zlib

import anthropic
import httpx2

from tests.support.simulated import API_KEY

ASK = {
    "model": "claude-opus-5-5",
    "max_tokens": 99,
    "messages": [{"role": "user", "content": "Hi"}],
}
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-opus-5-5",
    "content": [
        {"type": "thinking", "thinking": "Hmm", "signature": "c2lnbmVk"},
        {"type": "text", "text": "Hello"},
    ],
    "stop_reason": "end_turn",
    "usage": {
        "input_tokens": 12,
        "output_tokens": 5,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 30,
    },
}


def stream_events(message):
    """For a message of text and thinking."""
    start = message | {"content": [], "stop_reason": None}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(message["content"]):
        fields = [name for name in block if name != "type"]
        empty = block | dict.fromkeys(fields, "")
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for name in fields:
            delta = {"type": f"{name}_delta", name: block[name]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": message["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def sse(events):
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


def aws_frame(name, payload, kind="event", more_headers=b""):
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = more_headers + b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + zlib.crc32(prelude).to_bytes(4) + headers + body
    return frame + zlib.crc32(frame).to_bytes(4)


class Chunks(httpx2.SyncByteStream):
    """A body that counts the chunks read from it, and raises any that is an exception."""

    def __init__(self, chunks):
        self.chunks = chunks
        self.sent = 0

    def __iter__(self):
        for chunk in self.chunks:
            if isinstance(chunk, Exception):
                raise chunk
            self.sent += 1
            yield chunk


def mock_http(handler):
    return httpx2.Client(transport=httpx2.MockTransport(handler))


def mock_client(handler, **options):
    options = {"api_key": API_KEY, "max_retries": 0} | options
    return anthropic.Anthropic(http_client=mock_http(handler), **options)
