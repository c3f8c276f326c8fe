"""Seeded, simulated agent traffic: messages of about 2 KB, 20 tools, and a reply in 200 events."""

import json
import random
from base64 import b64encode
from itertools import pairwise

MODEL = "claude-opus-5-5"
EVENTS = 200

_WORDS = (
    *("the", "request", "returns", "an", "order", "with", "status", "shipped", "and", "total"),
    *("because", "function", "customer", "42", "2027-01-02", "line\n", '"quoted"', "café", "注文"),
)
_WEIGHTS = [4] * 15 + [3, 1, 1, 1]


class Traffic:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._corpus = " ".join(self._random.choices(_WORDS, _WEIGHTS, k=50_000))
        self.tools = [self._tool(number) for number in range(20)]
        self.system = self._text(2000)
        content = [self._thinking(), {"type": "text", "text": self._text(1000)}]
        self.reply = {
            "id": "msg_simulated",
            "type": "message",
            "role": "assistant",
            "model": MODEL,
            "content": content,
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 9, "output_tokens": 400, "cache_read_input_tokens": 9000},
        }

    def history(self, length):
        """No message is like any made before. Three replies in four call a tool."""
        messages = [{"role": "user", "content": self._text(2000)}]
        while len(messages) < length:
            if self._random.random() < 0.75:
                call_id = f"toolu_{self._random.getrandbits(96):x}"
                arguments = {"query": self._text(700), "limit": 10}
                block = {"type": "tool_use", "id": call_id, "name": "tool_1", "input": arguments}
                answer = {"type": "tool_result", "tool_use_id": call_id}
                answer["content"] = self._text(1900)
            else:
                block, answer = ({"type": "text", "text": self._text(n)} for n in (800, 1900))
            messages.append({"role": "assistant", "content": [self._thinking(), block]})
            messages.append({"role": "user", "content": [answer]})
        return messages

    def reply_frames(self):
        thinking, text = self.reply["content"]
        events = [{"type": "message_start", "message": self.reply | {"content": []}}]
        for index, (block, field) in enumerate([(thinking, "thinking"), (text, "text")]):
            empty = {"type": field, field: ""}
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            count, whole = (EVENTS - 8) // 2, block[field]
            cuts = [len(whole) * n // count for n in range(count + 1)]
            deltas = [{"type": f"{field}_delta", field: whole[a:b]} for a, b in pairwise(cuts)]
            if "signature" in block:
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        end = {"delta": {"stop_reason": "end_turn"}, "usage": self.reply["usage"]}
        events += [{"type": "message_delta", **end}, {"type": "message_stop"}]
        return [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events]

    def _text(self, characters):
        start = self._random.randrange(len(self._corpus) - characters)
        return f"{self._random.getrandbits(32):x} {self._corpus[start : start + characters]}"

    def _thinking(self):
        signature = b64encode(self._random.randbytes(300)).decode()
        return {"type": "thinking", "thinking": self._text(600), "signature": signature}

    def _tool(self, number):
        properties = {name: {"type": "string", "description": self._text(40)} for name in "abc"}
        schema = {"type": "object", "properties": properties, "required": ["a"]}
        return {"name": f"tool_{number}", "description": self._text(200), "input_schema": schema}
