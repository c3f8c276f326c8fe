"""The fingerprints, digests and links of a whole exchange, as `core.exchange` defines them."""

import re
from functools import reduce
from itertools import compress
from operator import or_
from typing import NamedTuple

from prefixwatch.collector.fingerprint.blocks import Digester
from prefixwatch.collector.fingerprint.parameters import cache_parameters
from prefixwatch.collector.fingerprint.parts import Parts, tool_names
from prefixwatch.collector.wire.request import ConverseRequest, Request
from prefixwatch.collector.wire.values import Object, as_list, as_text, dig
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import MODEL_MISMATCH
from prefixwatch.core.fingerprints.columns import Blocks
from prefixwatch.core.fingerprints.paths import block_path, find_thinking
from prefixwatch.core.fingerprints.records import (
    ASSISTANT,
    FORMAT,
    RECORD,
    THINKING_KINDS,
    as_attribute,
    digest63,
    link_id,
    message_links,
    summary_link,
    text_link,
    unpack,
)
from prefixwatch.core.providers import ANTHROPIC

_PATH = re.compile(r"messages\.(\d{1,7})\.content\.(\d{1,7})")


class Prompt(NamedTuple):
    """What the reply's fingerprints need of the request. A batch keeps it until its results."""

    head: bytes
    """With the deferred tools."""
    bound: bytes
    chain: bytes
    packed: tuple[bytes, ...]
    threaded: bool


class Fingerprinter:
    def __init__(self, key: bytes) -> None:
        self._digester = Digester(key)
        self._parts = Parts(self._digester)
        self._key_id = int.from_bytes(self._digester.digest(b"key id")[:4]) or 1

    def record_request(self, exchange: Exchange, request: Request) -> Prompt:
        head = self._parts.head(request.tools, request.system, exchange.provider == ANTHROPIC)
        messages = self._parts.messages(request.messages, type(request) is ConverseRequest)
        packed, bound, chain, roles, traits = zip(*messages, strict=True) if messages else [()] * 5
        whole_head = head.bound + head.deferred
        prompt = Prompt(whole_head, b"".join(bound), b"".join(chain), packed, bool(request.thread))

        exchange.parameters = cache_parameters(
            request, exchange.model, reduce(or_, set(traits), 0), self._digester
        )
        exchange.format, exchange.key_id = FORMAT, self._key_id
        exchange.tools, exchange.tool_names = head.tools, head.tool_names
        exchange.system, exchange.system_lines = head.system, head.system_lines
        exchange.billing_line = head.billing_line
        exchange.messages = as_attribute(b"".join(packed))
        exchange.length = len(head.tools) + len(head.system) + len(exchange.messages)
        exchange.bound_digest = digest63(head.bound + prompt.bound)
        for message in compress(reversed(packed), reversed(chain)):
            if thinking := _links(message)[0]:
                exchange.last_thinking_link = thinking[-1]
                break

        if ASSISTANT in roles:
            first, last = roles.index(ASSISTANT), len(roles) - 1 - roles[::-1].index(ASSISTANT)
            before = b"".join(bound[: last + 1])
            exchange.prefix_digest = digest63(whole_head + before + b"".join(chain[: last + 1]))
            thinking, call = _links(packed[last])
            exchange.previous_link = thinking[-1] if thinking else call or digest63(before)
            _, call = _links(packed[first])
            exchange.conversation = call or digest63(b"".join(bound[: first + 1]))
        if request.thread and dig(request.thread, "type") == "continue":
            previous = as_text(dig(request.thread, "previous_message_id"))
            exchange.continues_thread = True
            exchange.conversation = exchange.previous_link = link_id(previous) if previous else 0
        return prompt

    def record_reply(self, exchange: Exchange, prompt: Prompt, reply: Object) -> None:
        """Needs the outcome to be on the exchange already."""
        links: list[int] = []
        if content := as_list(reply.get("content")):
            message = self._parts.message({"role": "assistant", "content": content})
            packed, bound, chain, _, _ = message
            bound = prompt.bound + bound
            exchange.reply = as_attribute(packed)
            exchange.length += len(exchange.reply)
            exchange.full_digest = digest63(prompt.head + bound + prompt.chain + chain)
            links, first_call = _links(packed)
            if dig(content[0], "type") == "compaction" and dig(content[0], "signature"):
                links.append(summary_link(next(unpack(packed))))
            if first_call:
                calls = (block for block in content if dig(block, "type") == "tool_use")
                exchange.called_tools = tool_names(dig(call, "name") for call in calls)
            elif said := text_link(RECORD.iter_unpack(packed)):
                links.append(said)
            links.append(first_call or digest63(bound))
            exchange.conversation = exchange.conversation or links[-1]
        if prompt.threaded and (message_id := as_text(reply.get("id"))):
            links.append(link_id(message_id))
        exchange.reply_links = tuple(links)
        exchange.last_kept_link = exchange.last_thinking_link
        if exchange.transformation_paths or exchange.error_path:
            exchange.last_kept_link = _last_kept(exchange, prompt)
            exchange.failing_link = _failing(exchange, prompt)


def _links(packed: bytes) -> tuple[list[int], int]:
    return message_links(RECORD.iter_unpack(packed))


def _thinking(packed: bytes) -> list[tuple[int, int]]:
    """The index and link id of each thinking block of one message."""
    return [(i, x.extra) for i, x in enumerate(unpack(packed)) if x.kind in THINKING_KINDS]


def _last_kept(exchange: Exchange, prompt: Prompt) -> int:
    entries = zip(
        exchange.transformation_types,
        exchange.transformation_reasons,
        exchange.transformation_paths,
        strict=True,
    )
    dropped = {
        path
        for kind, reason, path in entries
        if kind == "thinking_dropped" and reason != MODEL_MISMATCH
    }
    if not dropped:
        return exchange.last_thinking_link
    for number in reversed(range(len(prompt.packed))):
        for index, link in reversed(_thinking(prompt.packed[number])):
            if block_path(number, index) not in dropped:
                return link
    return 0


def _failing(exchange: Exchange, prompt: Prompt) -> int:
    if exchange.error_path:
        blocks = Blocks.of(exchange.messages)
        if (position := find_thinking(blocks, exchange.error_path)) is not None:
            return blocks[position].extra
    for path in exchange.transformation_paths:
        if (match := _PATH.fullmatch(path)) and int(match[1]) < len(prompt.packed):
            start = int(match[2]) * RECORD.size
            for _, link in _thinking(prompt.packed[int(match[1])][start : start + RECORD.size]):
                return link
    return 0
