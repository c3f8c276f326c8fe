"""The record of each tool, system block and content block."""

from base64 import b64encode
from hashlib import blake2s
from typing import Any

import msgspec
from xxhash import xxh3_128_digest

from prefixwatch.collector.fingerprint.canonical import HAS_DOCUMENT, HAS_IMAGE, Canonical
from prefixwatch.collector.wire.values import Object, as_text
from prefixwatch.core.fingerprints.records import (
    DIGEST_BYTES,
    IGNORED,
    LINE_DIGEST_BYTES,
    THINKING_KINDS,
    TOOL_CALL_KINDS,
    Kind,
    Record,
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
_TEXT_FIELDS = {"type", "text"}
_DIGITS = b"0123456789"
_RECORD_FLAGS = 0xFF
_MEDIA = HAS_IMAGE | HAS_DOCUMENT

# Looking up an enum's member is slow enough to show when a long history is seen for the first time.
_TEXT, _TOOL_RESULT, _COMPACTION = Kind.TEXT, Kind.TOOL_RESULT, Kind.COMPACTION
_from_bytes = int.from_bytes

sorted_json = msgspec.json.Encoder(order="sorted").encode


class Digester:
    """Makes records under one key."""

    def __init__(self, key: bytes) -> None:
        # BLAKE2 needs no HMAC: a secret prefix keys it.
        self._keyed = blake2s(blake2s(key, person=b"content").digest())

    def digest(self, data: bytes) -> bytes:
        hasher = self._keyed.copy()
        hasher.update(xxh3_128_digest(data))  # XXH3 is far faster on long content.
        return hasher.digest()

    def content(self, block: Object, flags: int) -> Record:
        """Of a canonical block. `flags` include those of `Canonical`."""
        name = block.get("type")
        kind = (_KINDS.get(name) or _other_kind(name)) if type(name) is str else Kind.OTHER
        has_media, flags = flags & _MEDIA, flags & _RECORD_FLAGS
        if kind in THINKING_KINDS:
            data, order = as_text(block.get("thinking")).encode(), 0
            identity = block.get("signature") or block.get("data")
        elif kind in TOOL_CALL_KINDS:
            data, order = sorted_json(block), self._order(block.get("input"))
            identity = block.get("id")
        elif kind is _TEXT and type(text := block.get("text", "")) is str:
            if _TEXT_FIELDS.issuperset(block):
                return self.text(text, flags)
            cited = self._record(kind, flags, sorted_json({**block, "text": text.strip()}))
            return kind, flags, len(text.strip().encode()), *cited[3:]
        else:
            if has_media and kind is _TOOL_RESULT:
                kind = Kind.TOOL_RESULT_WITH_MEDIA
            elif kind is _COMPACTION and "content" not in block:
                flags |= IGNORED
            return self._record(kind, flags, sorted_json(block))
        link = link_id(identity) if identity and type(identity) is str else 0
        return kind, flags, len(data), self.digest(data)[:DIGEST_BYTES], order, link

    def text(self, text: str, flags: int) -> Record:
        data = text.strip().encode()
        return self._record(_TEXT, flags if data else flags | IGNORED, data)

    def tool(self, canonical: Canonical) -> Record:
        tool = canonical.value
        kind = Kind.DEFERRED_TOOL if tool.get("defer_loading") else Kind.TOOL
        if tool.get("type") == "mcp_toolset" and "tools" not in tool:
            kind = Kind.UNPINNED_MCP_TOOLSET
        order = self._order(tool.get("input_schema"))
        return self._record(kind, canonical.flags & _RECORD_FLAGS, sorted_json(tool), order)

    def message_fields(self, fields: Object, flags: int) -> Record:
        return self._record(Kind.MESSAGE_FIELDS, flags, sorted_json(fields))

    def lines(self, text: str) -> str:
        lines = text.encode().split(b"\n")
        return b64encode(b"".join([self.digest(x)[:LINE_DIGEST_BYTES] for x in lines])).decode()

    def _record(self, kind: int, flags: int, data: bytes, order: int = 0) -> Record:
        masked = _from_bytes(self.digest(data.translate(None, _DIGITS))[-4:])
        return kind, flags, len(data), self.digest(data)[:DIGEST_BYTES], order, masked

    def _order(self, value: Any) -> int:
        keys: list[str] = []
        pending = [value]
        for item in pending:
            if type(item) is dict:
                keys += item
                pending += item.values()
            elif type(item) is list:
                pending += item
        return _from_bytes(self.digest("\0".join(keys).encode())[:2])


def marker(kind: Kind, flags: int, link: int = 0) -> Record:
    """A record with no content of its own."""
    return kind, flags | IGNORED, 0, bytes(DIGEST_BYTES), 0, link


def _other_kind(name: str) -> Kind:
    return Kind.SERVER_TOOL_RESULT if name.endswith("_tool_result") else Kind.OTHER
