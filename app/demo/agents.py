"""A small tool-using agent, and deploys of it with planted bugs. The traffic is simulated."""

import itertools
import os
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import anthropic

import prefixwatch

MODEL = "claude-fable-5-1"
QUESTIONS = ("Where is order {}?", "Can order {} still be changed?", "Refund order {}, please.")
_TOOLS = ("orders", "refunds", "parcels", "invoices", "customers")

# As long as a real agent's, so that a cache miss costs real money.
_HANDBOOK = "Check the order before you promise anything, and quote the policy you rely on.\n" * 900
_RESULT = "shipped, two parcels, signed for at the front desk; " * 200


def _tool(name: str) -> dict[str, Any]:
    schema = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
    return {"name": name, "description": f"Calls the {name} service.", "input_schema": schema}


@dataclass
class Prompt:
    order: int
    system: list[Any] = field(default_factory=lambda: _system(""))
    tools: list[Any] = field(default_factory=lambda: list(map(_tool, _TOOLS)))
    messages: list[Any] = field(default_factory=list)


def _system(news: str) -> list[Any]:
    """Its breakpoint lets conversations share it."""
    text = f"You are a support agent.\n{news}{_HANDBOOK}"
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


def no_bug(prompt: Prompt) -> None:
    pass


def put_the_time_in_system(prompt: Prompt) -> None:
    prompt.system = _system(f"{_time(prompt)}\n")


def append_the_time(prompt: Prompt) -> None:
    """What the alert's fix says to do in place of `put_the_time_in_system`."""
    prompt.messages.append({"role": "system", "content": _time(prompt)})


def _time(prompt: Prompt) -> str:
    return f"The time is 1{prompt.order % 10}:{len(prompt.messages):02}."


def trim_old_tool_results(prompt: Prompt) -> None:
    for message in prompt.messages[:-4]:
        if message["role"] == "user" and isinstance(message["content"], list):
            message["content"][0]["content"] = "[trimmed]"


def reorder_tools(prompt: Prompt) -> None:
    random.Random(f"{prompt.order} {len(prompt.messages)}").shuffle(prompt.tools)


class Deploy(NamedTuple):
    service: str
    version: str
    story: str
    before_each_question: Callable[[Prompt], None]
    conversations: int = 3


GOOD = Deploy("support-agent", "1.4.0", "only appends to its history", no_bug)
BROKEN = Deploy("support-agent", "1.5.0", "puts the time in `system`", put_the_time_in_system)
FIXED = Deploy("support-agent", "1.5.1", "appends the time as a message", append_the_time, 20)
OTHERS = (
    Deploy("refund-agent", "2.1.0", "trims old tool results", trim_old_tool_results),
    Deploy("triage-agent", "0.9.2", "lists its tools in another order each time", reorder_tools),
)
DEPLOYS = (GOOD, BROKEN, *OTHERS)

_orders = itertools.count(1001)


def run_deploy(deploy: Deploy, api_url: str) -> None:
    """Spans go wherever the environment says."""
    os.environ["OTEL_SERVICE_NAME"] = deploy.service
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = (
        f"service.version={deploy.version},deployment.environment.name=production"
    )
    os.environ["PREFIXWATCH_APP_PACKAGES"] = "prefixwatch.demo"  # otherwise taken for a library
    prefixwatch.instrument(add_beta=True)
    with anthropic.Anthropic(base_url=api_url, api_key=f"simulated-{deploy.service}") as client:
        for order in itertools.islice(_orders, deploy.conversations):
            prompt = Prompt(order)
            for question in QUESTIONS:
                prompt.messages.append({"role": "user", "content": question.format(order)})
                deploy.before_each_question(prompt)
                _answer(client, prompt)
    prefixwatch.flush()


def _answer(client: anthropic.Anthropic, prompt: Prompt) -> None:
    while True:
        with client.beta.messages.stream(
            model=MODEL,
            max_tokens=4096,
            cache_control={"type": "ephemeral"},
            thinking={
                "type": "adaptive",
                "block_binding": {"prefix_mismatch_behavior": "drop_block"},
            },
            system=prompt.system,
            tools=prompt.tools,
            messages=prompt.messages,
        ) as stream:
            reply = stream.get_final_message()
        prompt.messages.append({"role": "assistant", "content": reply.content})
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": _RESULT} for c in calls]
        prompt.messages.append({"role": "user", "content": results})
