"""Fingerprints of a prompt's parts, remembered by a hash of their JSON.

An agent resends its whole history on every turn, so only the newest messages are ever parsed.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress, count, repeat
from operator import not_
from typing import Any, NamedTuple

from msgspec import Raw
from xxhash import xxh3_128_digest

from prefixwatch.collector.fingerprint.blocks import Digester, marker
from prefixwatch.collector.fingerprint.canonical import Canonical, is_canonical
from prefixwatch.collector.fingerprint.memo import Memo
from prefixwatch.collector.wire import converse
from prefixwatch.collector.wire.values import as_list, as_object, as_text, dig, parse
from prefixwatch.core.fingerprints.records import (
    DIGEST_BYTES,
    IGNORED,
    PLAIN_STRING,
    ROLE_NAMES,
    STARTS_MESSAGE,
    SYSTEM,
    Kind,
    Record,
    bound_content,
    chain_content,
    decode,
    deferred_content,
    encode,
    has_billing_line,
    head_content,
    link_id,
    pack,
)

# One for the process, however many keys it uses. Sizes are estimates of what CPython allocates.
_MEMO = Memo(max_bytes=40_000_000)
_ENTRY_BYTES = 440

_PLAIN_FIELDS = frozenset({"role", "content"})
_ROLES = {name: role for role, name in ROLE_NAMES.items()}
_NOT_IN_A_NAME = re.compile(r"[^\w.-]", re.ASCII)
# The Claude Agent SDK opens `system` with this block, and changes it on every request.
_BILLING_LINE = "x-anthropic-billing-header:"


Message = tuple[bytes, bytes, bytes, int, int]
"""Its packed records, bound content, chain content, role, and the flags of `Canonical`.

A plain tuple, which the garbage collector stops tracking.
"""


class Head(NamedTuple):
    """`tools` and `system`, as an exchange holds them and as its digests take them."""

    tools: str
    tool_names: str
    system: str
    system_lines: str
    bound: bytes
    deferred: bytes
    billing_line: bool


class Parts:
    def __init__(self, digester: Digester) -> None:
        self._digester = digester
        # Seeds keep apart the entries of different keys, and of different readings of one text.
        self._seed = int.from_bytes(digester.digest(b"memo")[:7])

    def head(self, tools: Raw, system: Raw, strips_billing: bool) -> Head:
        """The Claude API takes a billing line out of `system`. Elsewhere it is prompt."""
        tools_key = xxh3_128_digest(tools, self._seed + 2)
        system_key = xxh3_128_digest(system, self._seed + 3 + strips_billing)
        head: Head | None = _MEMO.recent.get(tools_key + system_key)
        if head is None:
            declared, names = _remembered(tools_key, tools, self._tools)
            prompt, lines = _remembered(system_key, system, partial(self._system, strips_billing))
            blocks, system_blocks = decode(declared), decode(prompt)
            bound, deferred = head_content(blocks, system_blocks), deferred_content(blocks)
            head = Head(
                declared, names, prompt, lines, bound, deferred, has_billing_line(system_blocks)
            )
            _MEMO.put(tools_key + system_key, head, _ENTRY_BYTES + sum(map(len, head[:-1])))
        return head

    def messages(self, sources: list[Raw], from_converse: bool) -> list[Message]:
        keys = list(map(xxh3_128_digest, sources, repeat(self._seed + from_converse)))
        found: list[Any] = list(map(_MEMO.recent.get, keys))
        read = _parse_converse if from_converse else parse
        made, size = {}, 0
        for index in compress(count(), map(not_, found)):
            key = keys[index]
            message = _MEMO.older.get(key) or self.message(read(sources[index]))
            found[index] = made[key] = message
            size += _ENTRY_BYTES + 2 * len(message[0])
        _MEMO.put_all(made, size)
        return found

    def message(self, source: Any) -> Message:
        fields = source if type(source) is dict else {}
        name = fields.get("role")
        role = _ROLES.get(name, 0) if type(name) is str else 0
        records, traits, references = self._content(fields.get("content"), role, STARTS_MESSAGE)
        flags = role if records else role | STARTS_MESSAGE
        if not _PLAIN_FIELDS.issuperset(fields) and (
            extra := Canonical({**fields, "role": None, "content": None}).value
        ):
            records.append(self._digester.message_fields(extra, flags))
        for name in references:
            records.append(marker(Kind.TOOL_REFERENCE, role, link_id(name)))
        records = records or [marker(Kind.EMPTY_MESSAGE, flags)]
        return pack(records), bound_content(records), chain_content(records), role, traits

    def _content(self, content: Any, role: int, first: int) -> tuple[list[Record], int, list[str]]:
        """The records, the flags of `Canonical`, and the tools loaded. `first` flags the first."""
        flags = role | first
        if type(content) is str:
            return [self._digester.text(content, flags | PLAIN_STRING)], 0, []
        records, traits, references = [], 0, []
        for block in _items(content):
            if not is_canonical(block):
                canonical = Canonical(block if type(block) is dict else {"value": block})
                block = canonical.value
                flags |= canonical.flags
                traits |= canonical.flags
                references += canonical.references
            records.append(self._digester.content(block, flags))
            flags = role
        return records, traits, references

    def _tools(self, source: Any) -> tuple[str, str]:
        tools = [as_object(tool) for tool in as_list(source)]
        records = [self._digester.tool(Canonical(tool)) for tool in tools]
        names = (t.get("name") or t.get("mcp_server_name") or t.get("type") for t in tools)
        return encode(records), tool_names(names)

    def _system(self, strips_billing: bool, source: Any) -> tuple[str, str]:
        records, _, _ = self._content(source, SYSTEM, 0)
        texts = [source] if type(source) is str else [dig(x, "text") for x in _items(source)]
        if strips_billing and type(source) is list and _opens_with_billing_line(texts):
            kind, flags, size, *_ = records[0]
            records[0], texts[0] = (kind, flags | IGNORED, size, bytes(DIGEST_BYTES), 0, 0), ""
        return encode(records), ",".join(self._digester.lines(as_text(text)) for text in texts)


def tool_names(names: Iterable[Any]) -> str:
    return ",".join(_NOT_IN_A_NAME.sub("_", as_text(name)[:128]) for name in names)


def _opens_with_billing_line(texts: list[Any]) -> bool:
    return bool(texts) and as_text(texts[0]).startswith(_BILLING_LINE)


def _remembered(key: bytes, source: Raw, make: Callable[[Any], tuple[str, str]]) -> tuple[str, str]:
    """`tools` and `system` change apart from each other, so each has an entry of its own too."""
    section: tuple[str, str] | None = _MEMO.recent.get(key)
    if section is None:
        section = _MEMO.get(key) or make(parse(source))
        _MEMO.put(key, section, _ENTRY_BYTES + sum(map(len, section)))
    return section


def _parse_converse(source: Raw) -> Any:
    return converse.message(parse(source))


def _items(content: Any) -> list[Any]:
    if content is None:
        return []
    return content if type(content) is list else [content]
