"""An exchange's fingerprints, ready for comparing.

For speed, code that looks at a whole history reads one field of all its blocks at a time. An Item
is made only for a block that a finding describes.
"""

from bisect import bisect_left
from collections import OrderedDict
from functools import cached_property, lru_cache
from itertools import compress

from msgspec import Struct

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.columns import Blocks, both, positions
from prefixwatch.core.fingerprints.paths import Layout, block_path
from prefixwatch.core.fingerprints.records import (
    ASSISTANT,
    IGNORED,
    ROLE,
    THINKING_KINDS,
    Block,
    Kind,
    encode,
)

_NOT_THINKING = frozenset(range(256)) - THINKING_KINDS
_DROPPABLE = THINKING_KINDS | {Kind.CONNECTOR_TEXT}
_COMPACTION = frozenset({Kind.COMPACTION})
_TOOL_SEARCH = frozenset({Kind.SERVER_TOOL_RESULT, Kind.TOOL_REFERENCE})
_MOST_HISTORIES = 32


class Item(Struct, gc=False):
    """A message block and where it sits."""

    message: int
    index_in_message: int
    block: Block

    @property
    def role(self) -> int:
        return self.block.flags & ROLE

    @property
    def path(self) -> str:
        return _path(self.message, self.index_in_message, self.block.kind)


class History:
    """A request's prompt. With `reply`, the reply is its last message."""

    def __init__(self, exchange: Exchange, reply: bool = False) -> None:
        self.exchange = exchange
        self.tools, self.system = _head(exchange.tools), _head(exchange.system)
        blocks = Blocks.of(exchange.messages)
        if reply:
            blocks += as_replayed(Blocks.of(exchange.reply))
        self.blocks = blocks
        self.layout = Layout(blocks)
        self.links = links = blocks.extras()
        """Each block's `extra`, which is a link id for thinking and tool calls."""
        self.counted = blocks.flagged(IGNORED, 0)
        self.bound = both(self.counted, blocks.of_kind(_NOT_THINKING))
        """What binding compares, as in `bound_content`."""
        self.compactions = positions(both(self.counted, blocks.of_kind(_COMPACTION)))
        self.digests = blocks.digests_with_roles()
        self.identities = list(self.digests)
        """Equal for two blocks if binding sees no difference. For thinking, this is its link."""
        thinking = positions(blocks.of_kind(THINKING_KINDS))
        for at in thinking:
            self.identities[at] = links[at]
        self.thinking = [at for at in thinking if links[at]]
        """Positions in `blocks` of signed thinking."""
        self.thinking_links = {links[at]: at for at in self.thinking}
        """The position of the last thinking block with each link id."""
        self.summarized: list[int] = []
        """The `content` that its last compaction block stands for, if that was seen."""
        self.comparisons: dict[tuple[History, int, int], list[Change]] = {}
        """A cache for `content_changes`, since a mismatch and its cache miss both call it."""
        self.replays: dict[tuple[int, int, str], list[Change]] = {}
        """A cache for `message_changes`, since each turn of an incident repeats the same edit."""

    @cached_property
    def tool_names(self) -> list[str]:
        names = self.exchange.tool_names.split(",")
        if len(names) == len(self.tools):
            return names
        return [f"#{index}" for index in range(len(self.tools))]

    @property
    def replied(self) -> int:
        """The position just after its last assistant message, or 0 if it has none."""
        return self.blocks.flagged(ROLE, ASSISTANT).rfind(1) + 1

    def item(self, at: int) -> Item:
        return Item(*self.layout.indexes(at), self.blocks[at])

    def path(self, at: int) -> str:
        return _path(*self.layout.indexes(at), self.blocks.kinds[at])

    def thinking_at(self, path: str) -> int | None:
        """The position of the block at `path`, if it is one that the API may drop."""
        at = self.layout.find(path)
        return at if at is not None and self.blocks.kinds[at] in _DROPPABLE else None

    def content(self, start: int = 0, stop: int | None = None) -> list[int]:
        """The identities of what binding compares between two positions."""
        return list(compress(self.identities[start:stop], self.bound[start:stop]))

    def start(self, end: int) -> int:
        """Where the API begins to read the messages before `end`: at their last compaction."""
        earlier = bisect_left(self.compactions, end)
        return self.compactions[earlier - 1] if earlier else 0

    def position_of(self, link: int) -> int | None:
        return self.thinking_links.get(link)

    def loaded_tools(self, end: int) -> set[int]:
        """Link ids of the names of the tools that the messages before `end` refer to."""
        if Kind.TOOL_REFERENCE not in self.blocks.kinds:
            return set()
        loaded, searched_in = set(), -1
        for at in positions(self.blocks.of_kind(_TOOL_SEARCH)):
            message, kind = self.layout.message(at), self.blocks.kinds[at]
            if at < end and kind == Kind.SERVER_TOOL_RESULT:
                searched_in = message
            # References are recorded after their message's blocks, so possibly past `end`.
            elif kind == Kind.TOOL_REFERENCE and (at < end or message == searched_in):
                loaded.add(self.links[at])
        return loaded


class Histories:
    """The histories that were used last, each with its reply."""

    def __init__(self) -> None:
        self._recent: OrderedDict[int, History] = OrderedDict()

    def with_reply(self, exchange: Exchange) -> History:
        history = self._recent.get(exchange.key)
        if not history or history.exchange != exchange:
            history = self._recent[exchange.key] = History(exchange, reply=True)
        self._recent.move_to_end(exchange.key)
        if len(self._recent) > _MOST_HISTORIES:
            self._recent.popitem(last=False)
        return history


# Most requests of a service have the same tools and `system`.
_head = lru_cache(maxsize=256)(Blocks.of)


def _path(message: int, index: int, kind: int) -> str:
    return block_path(message, index) if kind < Kind.MESSAGE_FIELDS else f"messages.{message}"


def as_replayed(reply: Blocks) -> Blocks:
    """Marks as ignored what clients must leave out: thinking and tool calls before a fallback."""
    marker = reply.kinds.rfind(Kind.FALLBACK)
    if marker < 0:
        return reply
    marked = (
        block._replace(flags=block.flags | IGNORED)
        if at < marker and block.kind in (Kind.TOOL_USE, *THINKING_KINDS)
        else block
        for at, block in enumerate(reply)
    )
    return Blocks.of(encode(marked))


def obstacle(one: Exchange, other: Exchange) -> str:
    """Why the two cannot be compared block by block. Empty if they can."""
    if not (one.intact and other.intact):
        return "the fingerprints were truncated on the way"
    if one.format != other.format:
        return f"fingerprint formats {one.format} and {other.format}"
    if one.key_id != other.key_id:
        return "the two requests were fingerprinted with different keys"
    return ""


def comparable(one: Exchange, other: Exchange) -> bool:
    """Whether equal content has equal digests in both."""
    return one.format == other.format and one.key_id == other.key_id
