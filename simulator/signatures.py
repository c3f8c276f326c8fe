"""Signatures carry all that binding needs, so they outlive the simulator that issued them."""

import base64
from typing import TypeVar

import msgspec
from xxhash import xxh3_64_digest


class Context(msgspec.Struct, array_like=True, frozen=True):
    """Digests of everything before a point in a conversation, thinking aside."""

    system: int
    tools: int
    loaded_tools: int
    messages: int


class ThinkingSeal(msgspec.Struct, array_like=True, tag=True):
    id: int
    model: str
    organization: str
    end_user: str
    text: int
    context: Context
    # Ids of the thinking block just before this one, and of the last one not dropped; 0 for none.
    sent_before: int
    kept_before: int
    adjacent: bool
    # The on-demand compaction that the request began with; 0 for none.
    compaction: int


class CompactionSeal(msgspec.Struct, array_like=True, tag=True):
    text: int
    context: Context
    # The ids of the compactions that this one summarized, and then its own.
    lineage: list[int]


class ResumptionSeal(msgspec.Struct, array_like=True, tag=True):
    context: Context


Seal = TypeVar("Seal", ThinkingSeal, CompactionSeal, ResumptionSeal)


def sign(seal: Seal) -> str:
    payload = msgspec.msgpack.encode(seal)
    return base64.b64encode(xxh3_64_digest(payload) + payload).decode()


def verify(signature: str, kind: type[Seal]) -> Seal | None:
    try:
        seal = msgspec.msgpack.decode(base64.b64decode(signature)[8:], type=kind)
    except (ValueError, msgspec.DecodeError):
        return None
    return seal if sign(seal) == signature else None
