"""The record of each tool, system block and content block."""

from base64 import b64encode
from functools import partial
from hashlib import blake2s
from typing import Any

import msgspec
from xxhash import xxh3_128_digest

from prefixwatch.collector.fingerprint.canonical import HAS_DOCUMENT, HAS_IMAGE, Canonical
from prefixwatch.collector.wire.values import Object, as_text
from prefixwatch.core.fingerprints import (
    DIGEST_BYTES,
    IGNORED,
    LINE_DIGEST_BYTES,
    THINKING_KINDS,
    TOOL_CALL_KINDS,
    Block,
    Kind,
    link_id,
)

_KINDS = {
    "text": Kind.TEXT,
    "thinking": Kind.THINKING,
    "redacted_thinking": Kind.REDACTED_THINKING,
    "tool_use": Kind.TOOL_USE,
    "tool_result": Kind.TOOL_RESULT,
    "image": Kind.IMAGE,
    "document": Kind.DOCUMENT,
    "server_tool_use": Kind.SERVER_TOOL_USE,
    "mcp_tool_use": Kind.SERVER_TOOL_USE,
    "compaction": Kind.COMPACTION,
    "fallback": Kind.FALLBACK,
    "connector_text": Kind.CONNECTOR_TEXT,
}
_CALL_FIELDS = {"type", "id", "name", "input"}
_DIGITS = b"0123456789"
_RECORD_FLAGS = 0xFF

# A history never seen before runs this code once a block, where looking up an enum's member and
# calling a named tuple's constructor both show.
_TEXT, _THINKING = Kind.TEXT, Kind.THINKING
_TOOL_USE, _TOOL_RESULT = Kind.TOOL_USE, Kind.TOOL_RESULT
_block = partial(tuple.__new__, Block)

sorted_json = msgspec.json.Encoder(order="sorted").encode


class Digester:
    """Makes records under one key."""

    def __init__(self, key: bytes) -> None:
        self._secret = blake2s(key, person=b"content").digest()

    def digest(self, data: bytes) -> bytes:
        # xxh3 does the long haul. BLAKE2 needs no HMAC: a secret prefix keys it.
        return blake2s(self._secret + xxh3_128_digest(data)).digest()

    def text(self, text: str, flags: int) -> Block:
        data = text.strip().encode()
        return self._record(_TEXT, flags if data else flags | IGNORED, data)

    def plain(self, block: Any, flags: int) -> Block | None:
        """A short cut for the commonest blocks, where they are canonical as they stand."""
        kind = block.get("type") if type(block) is dict else None
        if kind == "tool_result":
            content = block.get("content")
            if len(block) == 3 and content and type(content) is str and block.get("tool_use_id"):
                return self._record(_TOOL_RESULT, flags, sorted_json(block))
        elif kind == "thinking":
            if len(block) == 3 and "thinking" in block and "signature" in block:
                return self._thinking(_THINKING, flags, block)
        elif kind == "text":
            if len(block) == 2 and type(block.get("text")) is str:
                return self.text(block["text"], flags)
        elif kind == "tool_use" and block.keys() == _CALL_FIELDS and None not in block.values():
            return self._call(_TOOL_USE, flags, block)
        return None

    def content(self, canonical: Canonical, flags: int) -> Block:
        block = canonical.value
        flags |= canonical.flags & _RECORD_FLAGS
        name = as_text(block.get("type"))
        kind = _KINDS.get(name) or (
            Kind.SERVER_TOOL_RESULT if name.endswith("_tool_result") else Kind.OTHER
        )
        if name == "text" and type(text := block.get("text", "")) is str:
            if block.keys() <= {"type", "text"}:
                return self.text(text, flags)
            cited = self._record(kind, flags, sorted_json({**block, "text": text.strip()}))
            return cited._replace(size=len(text.strip().encode()))
        if kind in THINKING_KINDS:
            return self._thinking(kind, flags, block)
        if kind in TOOL_CALL_KINDS:
            return self._call(kind, flags, block)
        if name == "tool_result" and canonical.flags & (HAS_IMAGE | HAS_DOCUMENT):
            kind = Kind.TOOL_RESULT_WITH_MEDIA
        elif name == "compaction" and "content" not in block:
            flags |= IGNORED
        return self._record(kind, flags, sorted_json(block))

    def tool(self, canonical: Canonical) -> Block:
        tool = canonical.value
        kind = Kind.DEFERRED_TOOL if tool.get("defer_loading") else Kind.TOOL
        if tool.get("type") == "mcp_toolset" and "tools" not in tool:
            kind = Kind.UNPINNED_MCP_TOOLSET
        order = self._order(tool.get("input_schema"))
        return self._record(kind, canonical.flags & _RECORD_FLAGS, sorted_json(tool), order)

    def message_fields(self, fields: Object, flags: int) -> Block:
        return self._record(Kind.MESSAGE_FIELDS, flags, sorted_json(fields))

    def lines(self, text: str) -> str:
        lines = text.encode().split(b"\n")
        return b64encode(b"".join([self.digest(x)[:LINE_DIGEST_BYTES] for x in lines])).decode()

    def _record(self, kind: int, flags: int, data: bytes, order: int = 0) -> Block:
        masked = int.from_bytes(self.digest(data.translate(None, _DIGITS))[-4:])
        return _block((kind, flags, len(data), self.digest(data)[:DIGEST_BYTES], order, masked))

    def _thinking(self, kind: int, flags: int, block: Object) -> Block:
        data = as_text(block.get("thinking")).encode()
        return self._linked(kind, flags, data, 0, block.get("signature") or block.get("data"))

    def _call(self, kind: int, flags: int, block: Object) -> Block:
        order = self._order(block.get("input"))
        return self._linked(kind, flags, sorted_json(block), order, block.get("id"))

    def _linked(self, kind: int, flags: int, data: bytes, order: int, name: Any) -> Block:
        link = link_id(name) if name and type(name) is str else 0
        return _block((kind, flags, len(data), self.digest(data)[:DIGEST_BYTES], order, link))

    def _order(self, value: Any) -> int:
        keys: list[str] = []
        pending = [value]
        for item in pending:
            if type(item) is dict:
                keys += item
                pending += item.values()
            elif type(item) is list:
                pending += item
        return int.from_bytes(self.digest("\0".join(keys).encode())[:2])


def marker(kind: Kind, flags: int, link: int = 0) -> Block:
    """A record with no content of its own."""
    return Block(kind, flags | IGNORED, 0, bytes(DIGEST_BYTES), 0, link)
