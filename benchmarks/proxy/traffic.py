"""The bytes of requests and of the streamed reply."""

import json

from benchmarks.hook.traffic import Traffic
from tests.support.litellm import MASTER_KEY

FRAMES = Traffic(0).reply_frames()
END = b"0\r\n\r\n"


def request_bytes(traffic, messages, more_headers=""):
    """No two histories are alike, which is the proxy's worst case."""
    ask = {"model": "claude", "max_tokens": 1024, "stream": True, "system": traffic.system}
    ask |= {"tools": traffic.tools, "messages": traffic.history(messages)}
    body = json.dumps(ask, ensure_ascii=False).encode()
    head = (
        f"POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: {MASTER_KEY}\r\n"
        f"anthropic-version: 2023-06-01\r\ncontent-type: application/json\r\n{more_headers}"
        f"content-length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body
