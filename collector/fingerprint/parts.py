"""Fingerprints of a prompt's parts, remembered by a hash of their JSON.

An agent resends its whole history on every turn, so only the newest messages are ever parsed.
"""

import re
from collections.abc import Callable
from itertools import compress, count, repeat
from operator import not_
from typing import Any, NamedTuple

from msgspec import Raw
from xxhash import xxh3_128_digest

from prefixwatch.collector.fingerprint.blocks import Digester, marker
from prefixwatch.collector.fingerprint.canonical import Canonical
from prefixwatch.collector.fingerprint.memo import Memo
from prefixwatch.collector.wire import converse
from prefixwatch.collector.wire.values import as_list, as_object, as_text, dig, parse
from prefixwatch.core.fingerprints import (
    PLAIN_STRING,
    ROLE_NAMES,
    STARTS_MESSAGE,
    SYSTEM,
    THINKING_KINDS,
    TOOL_CALL_KINDS,
    Block,
    Kind,
    bound_content,
    chain_content,
    encode,
    link_id,
)

# One for the process, however many keys it uses. Sizes are estimates of what CPython allocates.
_MEMO = Memo(max_bytes=40_000_000)
_ENTRY_BYTES = 520
_BLOCK_BYTES = 200

_PLAIN_FIELDS = {"role", "content"}
_ROLES = {name: role for role, name in ROLE_NAMES.items()}
_NOT_IN_A_NAME = re.compile(r"[^\w.-]", re.ASCII)


Message = tuple[str, bytes, bytes, int, int, int, int]
"""Its packed records, bound content, chain content, role, last thinking link, first tool call's
link, and the flags of `Canonical`. A plain tuple, which the garbage collector stops tracking.
"""


class Section(NamedTuple):
    """`tools` or `system`."""

    packed: str
    blocks: list[Block]
    labels: str
    """The tools' names, or the digests of each system block's lines."""


class Parts:
    def __init__(self, digester: Digester) -> None:
        self._digester = digester
        # Seeds keep apart the entries of different keys, and of different readings of one text.
        self._seed = int.from_bytes(digester.digest(b"memo")[:7])

    def messages(self, sources: list[Raw], from_converse: bool) -> list[Message]:
        keys = list(map(xxh3_128_digest, sources, repeat(self._seed + from_converse)))
        found: list[Any] = list(map(_MEMO.recent.get, keys))
        for index in compress(count(), map(not_, found)):
            message = _MEMO.get(keys[index])
            if message is None:
                source = parse(sources[index])
                message = self.message(converse.message(source) if from_converse else source)
            _MEMO.put(keys[index], message, _ENTRY_BYTES + 2 * len(message[0]))
            found[index] = message
        return found

    def tools(self, source: Raw) -> Section:
        return self._section(source, self._seed + 2, self._tools)

    def system(self, source: Raw) -> Section:
        return self._section(source, self._seed + 3, self._system)

    def message(self, source: Any) -> Message:
        fields = as_object(source)
        role = _ROLES.get(as_text(fields.get("role")), 0)
        blocks, traits, references = self._content(fields.get("content"), role, STARTS_MESSAGE)
        flags = role if blocks else role | STARTS_MESSAGE
        if not fields.keys() <= _PLAIN_FIELDS and (
            extra := Canonical({**fields, "role": None, "content": None}).value
        ):
            blocks.append(self._digester.message_fields(extra, flags))
        for name in references:
            blocks.append(marker(Kind.TOOL_REFERENCE, role, link_id(name)))
        blocks = blocks or [marker(Kind.EMPTY_MESSAGE, flags)]

        last_thinking = first_call = 0
        for block in blocks:
            if block.kind in THINKING_KINDS:
                last_thinking = block.extra or last_thinking
            elif block.kind in TOOL_CALL_KINDS:
                first_call = first_call or block.extra
        bound, chain = bound_content(blocks), chain_content(blocks)
        return encode(blocks), bound, chain, role, last_thinking, first_call, traits

    def _content(self, content: Any, role: int, first: int) -> tuple[list[Block], int, list[str]]:
        """The records, the flags of `Canonical`, and the tools loaded. `first` flags the first."""
        flags = role | first
        if type(content) is str:
            return [self._digester.text(content, flags | PLAIN_STRING)], 0, []
        blocks, traits, references = [], 0, []
        for item in _items(content):
            block = self._digester.plain(item, flags)
            if block is None:
                canonical = Canonical(item if type(item) is dict else {"value": item})
                block = self._digester.content(canonical, flags)
                traits |= canonical.flags
                references += canonical.references
            blocks.append(block)
            flags = role
        return blocks, traits, references

    def _section(self, source: Raw, seed: int, make: Callable[[Any], Section]) -> Section:
        key = xxh3_128_digest(source, seed)
        section: Section | None = _MEMO.recent.get(key)
        if section is None:
            section = _MEMO.get(key) or make(parse(source))
            size = _ENTRY_BYTES + _BLOCK_BYTES * len(section.blocks) + len(section.labels)
            _MEMO.put(key, section, size)
        return section

    def _tools(self, source: Any) -> Section:
        tools = [as_object(tool) for tool in as_list(source)]
        blocks = [self._digester.tool(Canonical(tool)) for tool in tools]
        names = (as_text(t.get("name") or t.get("mcp_server_name") or t.get("type")) for t in tools)
        labels = ",".join(_NOT_IN_A_NAME.sub("_", name[:128]) for name in names)
        return Section(encode(blocks), blocks, labels)

    def _system(self, source: Any) -> Section:
        blocks, _, _ = self._content(source, SYSTEM, 0)
        texts = [source] if type(source) is str else [dig(x, "text") for x in _items(source)]
        labels = ",".join(self._digester.lines(as_text(text)) for text in texts)
        return Section(encode(blocks), blocks, labels)


def _items(content: Any) -> list[Any]:
    if content is None:
        return []
    return content if type(content) is list else [content]
