"""An exchange's fingerprints, decoded for comparing."""

from functools import cached_property
from typing import NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.fingerprints import (
    IGNORED,
    ROLE,
    THINKING_KINDS,
    Block,
    Kind,
    decode,
)
from prefixwatch.core.paths import block_path, places


class Item(NamedTuple):
    """A message block and where it sits."""

    message: int
    index_in_message: int
    block: Block

    @property
    def role(self) -> int:
        return self.block.flags & ROLE

    @property
    def path(self) -> str:
        if self.block.kind >= Kind.MESSAGE_FIELDS:
            return f"messages.{self.message}"
        return block_path(self.message, self.index_in_message)


class History:
    """A request's prompt. With `reply`, the reply is its last message."""

    def __init__(self, exchange: Exchange, reply: bool = False) -> None:
        self.exchange = exchange
        self._reply = exchange.reply if reply else ""

    @cached_property
    def tools(self) -> list[Block]:
        return decode(self.exchange.tools)

    @cached_property
    def tool_names(self) -> list[str]:
        names = self.exchange.tool_names.split(",")
        if len(names) == len(self.tools):
            return names
        return [f"#{index}" for index in range(len(self.tools))]

    @cached_property
    def system(self) -> list[Block]:
        return decode(self.exchange.system)

    @cached_property
    def blocks(self) -> list[Block]:
        return decode(self.exchange.messages) + as_replayed(decode(self._reply))

    @cached_property
    def items(self) -> list[Item]:
        placed = zip(places(self.blocks), self.blocks, strict=True)
        return [Item(message, index, block) for (message, index), block in placed]

    @cached_property
    def thinking(self) -> list[int]:
        """Positions in `blocks` of signed thinking."""
        return [at for at, b in enumerate(self.blocks) if b.kind in THINKING_KINDS and b.extra]

    @cached_property
    def thinking_links(self) -> dict[int, int]:
        """The position of the last thinking block with each link id."""
        return {self.blocks[at].extra: at for at in self.thinking}

    @cached_property
    def thinking_at(self) -> dict[str, int]:
        """Positions of what the API may drop, by path."""
        kinds = THINKING_KINDS | {Kind.CONNECTOR_TEXT}
        return {item.path: at for at, item in enumerate(self.items) if item.block.kind in kinds}

    @cached_property
    def compactions(self) -> list[int]:
        compaction = Kind.COMPACTION
        return [
            at
            for at, block in enumerate(self.blocks)
            if block.kind == compaction and not block.flags & IGNORED
        ]

    def start(self, end: int) -> int:
        """Where the API begins to read the messages before `end`: at their last compaction."""
        return max((at for at in self.compactions if at < end), default=0)

    def position_of(self, link: int) -> int | None:
        return self.thinking_links.get(link)

    def loaded_tools(self, end: int) -> set[int]:
        """Link ids of the names of the tools that the messages before `end` refer to."""
        if all(block.kind != Kind.TOOL_REFERENCE for block in self.blocks):
            return set()
        loaded, searched_in = set(), -1
        for at, (message, _, block) in enumerate(self.items):
            if at < end and block.kind == Kind.SERVER_TOOL_RESULT:
                searched_in = message
            # References are recorded after their message's blocks, so possibly past `end`.
            elif block.kind == Kind.TOOL_REFERENCE and (at < end or message == searched_in):
                loaded.add(block.extra)
        return loaded


def as_replayed(reply: list[Block]) -> list[Block]:
    """Marks as ignored what clients must leave out: thinking and tool calls before a fallback."""
    marker = max((at for at, block in enumerate(reply) if block.kind == Kind.FALLBACK), default=0)
    return [
        block._replace(flags=block.flags | IGNORED)
        if at < marker and block.kind in (Kind.TOOL_USE, *THINKING_KINDS)
        else block
        for at, block in enumerate(reply)
    ]


def comparable(one: Exchange, other: Exchange) -> bool:
    """Whether equal content has equal digests in both."""
    return (one.format, one.key_id) == (other.format, other.key_id)
