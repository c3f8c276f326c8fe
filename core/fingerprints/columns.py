"""Packed blocks, read a field at a time.

Making a Block of every record costs more than all that is then done with them. A column is cut from
the records by compiled code, so only the blocks that a finding speaks of need to be decoded.
"""

import struct
from binascii import a2b_base64
from collections.abc import Iterator
from functools import cache
from itertools import compress
from typing import Self

from prefixwatch.core.fingerprints.records import (
    IGNORED,
    RECORD,
    ROLE,
    STARTS_MESSAGE,
    Block,
    unpack,
)

Mask = bytes
"""A byte for each block: 1 where it is meant, else 0."""

_STRIDE = RECORD.size
_KIND, _FLAGS = 0, 1
_SIZE, _DIGEST, _ORDER, _EXTRA = range(2, 6), range(6, 11), range(11, 13), range(13, 21)
_ROLES = bytes(flags & ROLE for flags in range(256))
_STRUCTURE = bytes(flags & (ROLE | STARTS_MESSAGE | IGNORED) for flags in range(256))


class Blocks:
    def __init__(self, records: bytes) -> None:
        if len(records) % _STRIDE:
            raise ValueError("the fingerprints end in the middle of a record")
        self._records = records
        self.kinds, self.flags = records[_KIND::_STRIDE], records[_FLAGS::_STRIDE]

    @classmethod
    def of(cls, packed: str) -> Self:
        return cls(a2b_base64(packed))

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, at: int) -> Block:
        return Block._make(RECORD.unpack_from(self._records, at * _STRIDE))

    def __iter__(self) -> Iterator[Block]:
        return unpack(self._records)

    def __add__(self, other: "Blocks") -> "Blocks":
        return Blocks(self._records + other._records)

    def between(self, start: int, stop: int) -> "Blocks":
        return Blocks(self._records[start * _STRIDE : stop * _STRIDE])

    def of_kind(self, kinds: frozenset[int] | range) -> Mask:
        return self.kinds.translate(_among(kinds))

    def flagged(self, bits: int, value: int) -> Mask:
        """Those whose flags, within `bits`, are `value`."""
        return self.flags.translate(_having(bits, value))

    def roles(self) -> bytes:
        return self.flags.translate(_ROLES)

    def total_size(self) -> int:
        return sum(sum(self._records[at::_STRIDE]) << 8 * byte for byte, at in enumerate(_SIZE))

    def shape(self, stop: int) -> bytes:
        """All that binding sees of the blocks before `stop`, other than their content."""
        return self.kinds[:stop] + self.flags[:stop].translate(_STRUCTURE)

    def digests(self) -> tuple[int, ...]:
        return self._numbers(_DIGEST)

    def digests_with_roles(self) -> tuple[int, ...]:
        return self._numbers(_DIGEST, last=self.roles())

    def orders(self) -> tuple[int, ...]:
        return self._numbers(_ORDER)

    def extras(self) -> tuple[int, ...]:
        return self._numbers(_EXTRA)

    def _numbers(self, offsets: range, last: bytes = b"") -> tuple[int, ...]:
        """The bytes at these offsets of each record, as a number. `last` adds a byte to each."""
        records, count = self._records, len(self.kinds)
        wide = bytearray(8 * count)
        for byte, offset in enumerate(offsets):
            wide[byte::8] = records[offset::_STRIDE]
        if last:
            wide[7::8] = last
        return struct.unpack(f"<{count}Q", wide)


def both(one: Mask, other: Mask) -> Mask:
    return (int.from_bytes(one) & int.from_bytes(other)).to_bytes(len(one))


def positions(mask: Mask) -> list[int]:
    return list(compress(range(len(mask)), mask)) if 1 in mask else []


@cache
def _among(kinds: frozenset[int] | range) -> bytes:
    return bytes(kind in kinds for kind in range(256))


@cache
def _having(bits: int, value: int) -> bytes:
    return bytes(flags & bits == value for flags in range(256))
