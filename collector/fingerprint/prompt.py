"""The fingerprints, digests and links of a whole exchange, as `core.exchange` defines them."""

import re
from functools import reduce
from operator import or_
from typing import NamedTuple

from prefixwatch.collector.fingerprint.blocks import Digester
from prefixwatch.collector.fingerprint.parameters import cache_parameters
from prefixwatch.collector.fingerprint.parts import Parts
from prefixwatch.collector.wire.request import ConverseRequest, Request
from prefixwatch.collector.wire.values import Object, as_list, as_text, dig
from prefixwatch.core.columns import Blocks
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.fingerprints import (
    ASSISTANT,
    FORMAT,
    RECORD_CHARS,
    THINKING_KINDS,
    decode,
    deferred_content,
    digest63,
    head_content,
    link_id,
    summary_link,
)
from prefixwatch.core.paths import block_path, find_thinking

_PATH = re.compile(r"messages\.(\d{1,7})\.content\.(\d{1,7})")


class Prompt(NamedTuple):
    """What the reply's fingerprints need of the request. A batch keeps it until its results."""

    head: bytes
    """With the deferred tools."""
    bound: bytes
    chain: bytes
    packed: tuple[str, ...]
    threaded: bool


class Fingerprinter:
    def __init__(self, key: bytes) -> None:
        self._digester = Digester(key)
        self._parts = Parts(self._digester)
        self._key_id = int.from_bytes(self._digester.digest(b"key id")[:4]) or 1

    def record_request(self, exchange: Exchange, request: Request) -> Prompt:
        tools, system = self._parts.tools(request.tools), self._parts.system(request.system)
        messages = self._parts.messages(request.messages, type(request) is ConverseRequest)
        packed, bound, chain, roles, thinking, calls, traits = (
            zip(*messages, strict=True) if messages else [()] * 7
        )
        head = head_content(tools.blocks, system.blocks)
        whole_head = head + deferred_content(tools.blocks)
        prompt = Prompt(whole_head, b"".join(bound), b"".join(chain), packed, bool(request.thread))

        exchange.parameters = cache_parameters(
            request, exchange.model, reduce(or_, set(traits), 0), self._digester
        )
        exchange.format, exchange.key_id = FORMAT, self._key_id
        exchange.tools, exchange.tool_names = tools.packed, tools.labels
        exchange.system, exchange.system_lines = system.packed, system.labels
        exchange.messages = "".join(packed)
        exchange.length = len(tools.packed) + len(system.packed) + len(exchange.messages)
        exchange.bound_digest = digest63(head + prompt.bound)
        exchange.last_thinking_link = next(filter(None, reversed(thinking)), 0)

        if ASSISTANT in roles:
            first, last = roles.index(ASSISTANT), len(roles) - 1 - roles[::-1].index(ASSISTANT)
            before = b"".join(bound[: last + 1])
            exchange.prefix_digest = digest63(whole_head + before + b"".join(chain[: last + 1]))
            exchange.previous_link = thinking[last] or calls[last] or digest63(before)
            exchange.conversation = calls[first] or digest63(b"".join(bound[: first + 1]))
        if dig(request.thread, "type") == "continue":
            previous = as_text(dig(request.thread, "previous_message_id"))
            exchange.continues_thread = True
            exchange.conversation = exchange.previous_link = link_id(previous) if previous else 0
        return prompt

    def record_reply(self, exchange: Exchange, prompt: Prompt, reply: Object) -> None:
        """Needs the outcome to be on the exchange already."""
        links = []
        if content := as_list(reply.get("content")):
            message = self._parts.message({"role": "assistant", "content": content})
            packed, bound, chain, _, _, first_call, _ = message
            bound = prompt.bound + bound
            exchange.reply = packed
            exchange.length += len(packed)
            exchange.full_digest = digest63(prompt.head + bound + prompt.chain + chain)
            links = [link for _, link in _thinking(packed) if link]
            if dig(content[0], "type") == "compaction" and dig(content[0], "signature"):
                links.append(summary_link(decode(packed)[0]))
            links.append(first_call or digest63(bound))
            exchange.conversation = exchange.conversation or links[-1]
        if prompt.threaded and (message_id := as_text(reply.get("id"))):
            links.append(link_id(message_id))
        exchange.reply_links = tuple(links)
        exchange.last_kept_link = _last_kept(exchange, prompt)
        exchange.failing_link = _failing(exchange, prompt)


def _thinking(packed: str) -> list[tuple[int, int]]:
    """The index and link id of each thinking block of one message."""
    return [(i, x.extra) for i, x in enumerate(decode(packed)) if x.kind in THINKING_KINDS]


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
        if kind == "thinking_dropped" and reason != "model_binding_mismatch"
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
        if (place := _PATH.fullmatch(path)) and int(place[1]) < len(prompt.packed):
            start = int(place[2]) * RECORD_CHARS
            for _, link in _thinking(prompt.packed[int(place[1])][start : start + RECORD_CHARS]):
                return link
    return 0
