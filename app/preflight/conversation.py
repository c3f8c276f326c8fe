"""The short conversations that the checks hold."""

from dataclasses import dataclass, field
from typing import Any

from prefixwatch.collector.wire.values import Object
from prefixwatch.preflight.client import Answer, Client

ADDRESS = "preflight.probe@example.com"
MAX_TOKENS = 2048

# Each needs a little working out, because a model that thinks adaptively may not think at all.
QUESTIONS = (
    "Work out the third prime after 200, then call look_up with it. Be brief.",
    "Is the sum of that prime's digits also a prime? Check, then answer in a word.",
    "And the next prime after it? Check, then give the number alone.",
)
QUESTIONS_WITH_ADDRESS = (
    f"Work out 37 * 43, then repeat this address exactly: {ADDRESS}",
    f"Work out 41 * 47, then repeat the address {ADDRESS} again.",
    "Work out 53 * 59, and give the number alone.",
)
_TOOL = {
    "name": "look_up",
    "description": "Gives the name of the shelf with this number.",
    "input_schema": {
        "type": "object",
        "properties": {"number": {"type": "integer"}},
        "required": ["number"],
    },
}


@dataclass
class Conversation:
    client: Client
    model: str
    messages: list[Object] = field(default_factory=list)

    def turn(self, question: str, **fields: Any) -> Answer:
        """Keeps the question and the reply. After a tool call, its result is the question."""
        self.messages = self._asking(question)
        answer = self.client.send(self._body(self.messages, "error", fields))
        self.messages.append({"role": "assistant", "content": answer.content})
        return answer

    def probe(self, behavior: str | None, client: Client | None = None, **fields: Any) -> Answer:
        """One more turn, with some fields replaced, that is not kept. None sets no behavior."""
        body = self._body(self._asking("Say OK."), behavior, fields)
        return (client or self.client).send(body)

    def blocks(self, kind: str) -> list[Object]:
        replies = [message for message in self.messages if message["role"] == "assistant"]
        return [
            block for reply in replies for block in reply["content"] if block.get("type") == kind
        ]

    def _asking(self, question: str) -> list[Object]:
        results = [
            {"type": "tool_result", "tool_use_id": block.get("id"), "content": "The oak shelf."}
            for block in (self.messages[-1]["content"] if self.messages else [])
            if block.get("type") == "tool_use"
        ]
        return [*self.messages, {"role": "user", "content": results or question}]

    def _body(self, messages: list[Object], behavior: str | None, fields: Object) -> Object:
        binding = {"block_binding": {"prefix_mismatch_behavior": behavior}} if behavior else {}
        return {
            "model": self.model,
            "max_tokens": MAX_TOKENS,
            "system": "You are a careful assistant. Think before each answer.",
            "tools": [_TOOL],
            "thinking": {"type": "adaptive", "display": "omitted", **binding},
            "messages": messages,
        } | fields
