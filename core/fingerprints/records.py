"""The packed form of fingerprints, and the digests derived from them.

A fingerprint attribute is base64 of 21-byte records, one a block. That is a whole number of base64
groups, so encoded pieces can be cached, joined and sliced without decoding.
"""

import struct
from base64 import b64decode
from binascii import b2a_base64
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import pairwise, repeat, starmap
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

FORMAT = 1
"""Raise it whenever the same request would be given different fingerprints."""

RECORD = struct.Struct("<BBI5sHQ")
RECORD_CHARS = RECORD.size * 4 // 3
DIGEST_BYTES = 5
LINE_DIGEST_BYTES = 3
LINE_CHARS = LINE_DIGEST_BYTES * 4 // 3
BOUND_BYTES = 1 + DIGEST_BYTES
"""What `bound_content` gives for each block that it compares: its role and its digest."""
UNIQUE_TEXT_BYTES = 64
"""A reply with this much text is unlikely to be said word for word in another conversation."""


class Kind(IntEnum):
    """What a record stands for. The numbers are stored: add, never renumber."""

    OTHER = 0
    TEXT = 1
    THINKING = 2
    REDACTED_THINKING = 3
    TOOL_USE = 4
    TOOL_RESULT = 5
    TOOL_RESULT_WITH_MEDIA = 6
    IMAGE = 7
    DOCUMENT = 8
    SERVER_TOOL_USE = 9  # MCP and advisor calls too
    SERVER_TOOL_RESULT = 10
    COMPACTION = 11
    FALLBACK = 12
    CONNECTOR_TEXT = 13
    TOOL = 32
    DEFERRED_TOOL = 33
    UNPINNED_MCP_TOOLSET = 34
    # These follow a message's content blocks and have no index of their own.
    MESSAGE_FIELDS = 64  # what a message has beside role and content, such as clear_at
    TOOL_REFERENCE = 65  # the message refers to a tool by name, which loads a deferred one
    EMPTY_MESSAGE = 66


# Plain integers, because enum.Flag is too slow for loops over blocks.
USER, ASSISTANT, SYSTEM, ROLE = 1, 2, 3, 3
STARTS_MESSAGE = 4
BREAKPOINT = 8
ONE_HOUR = 16  # of the breakpoint
# Not compared: blank text, a billing line, a failed compaction, a reference or an empty message.
IGNORED = 32
URL_SOURCE = 64  # the API compares fetched bytes, which no client sees
PLAIN_STRING = 128  # `system` or `content` was a string, not a list

ROLE_NAMES = {USER: "user", ASSISTANT: "assistant", SYSTEM: "system"}
THINKING_KINDS: frozenset[int] = frozenset({Kind.THINKING, Kind.REDACTED_THINKING})
MEDIA_KINDS = frozenset({Kind.IMAGE, Kind.DOCUMENT, Kind.TOOL_RESULT_WITH_MEDIA})
TOOL_CALL_KINDS = frozenset({Kind.TOOL_USE, Kind.SERVER_TOOL_USE})


class Block(NamedTuple):
    """One tool, system block or content block."""

    kind: int
    flags: int
    size: int
    """Bytes: of the text for text and thinking, else of the JSON that is compared."""
    digest: bytes
    """Keyed digest of what binding compares, whatever the role. For thinking, of its text."""
    order: int
    """Keyed 16-bit digest of the key order in a tool or a tool call's input, else 0."""
    extra: int
    """The link id of thinking, a tool call or a TOOL_REFERENCE's name.

    For every other kind, a keyed 32-bit digest of the same bytes without their digits.
    """


Record = tuple[int, int, int, bytes, int, int]
"""A Block, or its fields as a plain tuple, which is quicker to make."""


def encode(blocks: Iterable[Record]) -> str:
    return as_attribute(pack(blocks))


def pack(blocks: Iterable[Record]) -> bytes:
    return b"".join(starmap(RECORD.pack, blocks))


def as_attribute(records: bytes) -> str:
    return b2a_base64(records, newline=False).decode()


def decode(packed: str) -> list[Block]:
    return list(unpack(b64decode(packed)))


def whole_records(packed: str) -> str:
    """A limit on the length of attributes may have cut the last one short."""
    return packed[: len(packed) // RECORD_CHARS * RECORD_CHARS]


def unpack(records: bytes) -> Iterator[Block]:
    return map(tuple.__new__, repeat(Block), RECORD.iter_unpack(records))


def split_lines(digests: str) -> list[str]:
    """The digest of each line, from one block's part of `system_lines`."""
    return [digests[at : at + LINE_CHARS] for at in range(0, len(digests), LINE_CHARS)]


def digest63(data: bytes) -> int:
    """Unkeyed. OTLP drops integers from 2**63, and 0 stands for "none"."""
    return _to_63_bits(xxh3_64_intdigest(data))


def prefix_digests(data: bytes, ends: Iterable[int]) -> dict[int, int]:
    """The digest63 of `data[:end]` for each end, in one pass."""
    hasher, digests = xxh3_64(), {}
    for start, end in pairwise([0, *sorted(ends)]):
        hasher.update(data[start:end])
        digests[end] = _to_63_bits(hasher.intdigest())
    return digests


def _to_63_bits(digest: int) -> int:
    return digest >> 1 or 1


def link_id(name: str) -> int:
    """Of a signature, redacted `data`, tool name, or a tool call's, message's or request's id."""
    return digest63(name.encode("utf-8", "surrogatepass"))


def summary_link(compaction: Block) -> int:
    """Leads from an on-demand compaction block to the request whose messages it summarizes."""
    return digest63(compaction.digest)


def text_link(message: Iterable[Record]) -> int:
    """Names a reply by its text alone, so no edit before it breaks the link. 0 if it is short."""
    size = 0
    digests: list[bytes] = []
    for kind, flags, length, digest, _, masked in message:
        if kind == Kind.TEXT and not flags & IGNORED:
            size += length
            digests += digest, masked.to_bytes(8)
    return digest63(b"".join(digests)) if size >= UNIQUE_TEXT_BYTES else 0


def message_links(message: Iterable[Record]) -> tuple[list[int], int]:
    """The links of one message's thinking blocks, and that of its first tool call or 0."""
    thinking, first_call = [], 0
    for kind, _, _, _, _, link in message:
        if link and kind in THINKING_KINDS:
            thinking.append(link)
        elif kind in TOOL_CALL_KINDS:
            first_call = first_call or link
    return thinking, first_call


def bound_content(blocks: Iterable[Record]) -> bytes:
    """What binding compares of these blocks. The results for consecutive runs can be joined.

    Thinking is left out because it has a chain of its own, and message boundaries because the API
    folds consecutive messages of one role.
    """
    compared = []
    for kind, flags, _, digest, _, _ in blocks:
        if not flags & IGNORED and kind not in THINKING_KINDS:
            compared.append(_ROLE_BYTES[flags & ROLE] + digest)
    return b"".join(compared)


def chain_content(message: Sequence[Record]) -> bytes:
    """The thinking of one message, with where it stands among the other blocks, blank ones too.

    The results for consecutive messages are joined.
    """
    chain = []
    for kind, _, _, _, _, link in message:
        if kind in THINKING_KINDS:
            chain.append(link.to_bytes(8))
    if chain:
        for _, _, _, digest, _, _ in message:
            chain.append(digest)
    return b"".join(chain)


def has_billing_line(system: Iterable[Block]) -> bool:
    """Whether it opens with the Claude Agent SDK's billing line, which the Claude API takes out."""
    first = next(iter(system), None)
    return bool(first and first.flags & IGNORED and first.size)


def deferred_content(tools: Iterable[Block]) -> bytes:
    return b"".join(sorted(tool.digest for tool in tools if tool.kind == Kind.DEFERRED_TOOL))


def head_content(tools: Iterable[Block], system: Iterable[Block]) -> bytes:
    """What binding compares of `tools` and `system`. Deferred tools count only once loaded."""
    declared = sorted(tool.digest for tool in tools if tool.kind != Kind.DEFERRED_TOOL)
    return b"".join([*declared, b"|", bound_content(system), b"|"])


_ROLE_BYTES = (b"?", b"u", b"a", b"s")
