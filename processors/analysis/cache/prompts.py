"""Two consecutive prompts as the cache sees them: in order, and up to a breakpoint."""

from itertools import compress, pairwise

from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.columns import Blocks, both, positions
from prefixwatch.core.fingerprints.records import (
    ASSISTANT,
    BREAKPOINT,
    IGNORED,
    ONE_HOUR,
    RECORD_CHARS,
    ROLE,
    THINKING_KINDS,
    Kind,
    encode,
)
from prefixwatch.processors.analysis.cache.weights import Scale, has_media
from prefixwatch.processors.analysis.diff.changes import content_changes, path_order
from prefixwatch.processors.analysis.lookup.history import History

RUNS: dict[int, int] = {Kind.TOOL_USE: 1, Kind.TOOL_RESULT: 2, Kind.TOOL_RESULT_WITH_MEDIA: 2}
# These change how the prompt before them is read.
_REREAD = frozenset({Kind.COMPACTION, Kind.TOOL_REFERENCE})
_CONTENT_KINDS = range(Kind.MESSAGE_FIELDS)


class CachedPrompt:
    """Tools, system and messages as one list, less what the model does not read."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.sent = len(history.exchange.messages) // RECORD_CHARS
        """How many of the history's blocks are the prompt's, and not the reply's."""
        self.start = history.start(self.sent)
        tools = history.tools
        if Kind.DEFERRED_TOOL in tools.kinds:
            tools = Blocks.of(encode(tool for tool in tools if tool.kind != Kind.DEFERRED_TOOL))
        self.head = tools + history.system
        self.blocks = self.head + history.blocks.between(self.start, self.sent)
        self.breakpoints = positions(self.blocks.flagged(BREAKPOINT, BREAKPOINT))
        if history.exchange.automatic_cache and self.blocks:
            self.breakpoints.append(len(self.blocks) - 1)
        self.end = self.breakpoints[-1] + 1 if self.breakpoints else len(self.blocks)
        """How many blocks were cached. With no breakpoint in sight, a gateway may have set one."""

    @property
    def cached(self) -> Blocks:
        return self.blocks.between(0, self.end)

    @property
    def ttl(self) -> str:
        """Of the last breakpoint, or empty if there is none."""
        if not self.breakpoints:
            return ""
        own = "1h" if self.blocks[self.breakpoints[-1]].flags & ONE_HOUR else "5m"
        return self.history.exchange.automatic_cache or own

    def path(self, at: int) -> str:
        if at >= len(self.head):
            return self.history.path(self.start + at - len(self.head))
        read = [i for i, tool in enumerate(self.history.tools) if tool.kind != Kind.DEFERRED_TOOL]
        return f"tools.{read[at]}" if at < len(read) else f"system.{at - len(read)}"

    def has(self, thinking_path: str) -> bool:
        """Whether a thinking block at this path was among what it cached."""
        at = self.history.thinking_at(thinking_path)
        return at is not None and 0 <= at - self.start < self.end - len(self.head)

    def until(self, end: int) -> Blocks:
        """Up to a position in the history's blocks."""
        return self.head + self.history.blocks.between(self.start, end)


class Pair:
    """A request and the exchange whose reply it continues. `earlier` must include that reply."""

    def __init__(self, earlier: History, request: History) -> None:
        self.old, self.new = CachedPrompt(earlier), CachedPrompt(request)
        is_reply = request.blocks.flagged(ROLE, ASSISTANT)
        end = is_reply.rfind(1) + 1
        self._reply = range(is_reply.rfind(0, 0, end) + 1, end)

    def remaining_share(self, tokens: int) -> float:
        """Of the earlier prompt, which had this many tokens. 1 unless it has been shortened."""
        old, new = self.old.history.exchange, self.new.history.exchange
        if old.full_digest == new.prefix_digest or self.new.start >= self._reply.start > 0:
            return 1
        before, after = self.old.until(self.old.sent), self.new.until(self._reply.start)
        if not has_media(before.kinds + after.kinds):
            return min(after.total_size() / size, 1) if (size := before.total_size()) else 1
        scale = Scale.of(before.kinds, [block.size for block in before], tokens)
        return min(sum(scale.weigh(after.kinds, [block.size for block in after])) / tokens, 1)

    def first_edit(self) -> Change | None:
        """Only an edit within what was cached can explain a miss."""
        old, new = self.old.history, self.new.history
        if old.exchange.full_digest == new.exchange.prefix_digest or not self.old.end:
            return None
        if self._reply_is_untouched():
            changes = content_changes(old, self.old.sent, new, self._reply.start)
        else:
            changes = content_changes(old, len(old.blocks), new, self._reply.stop)
        if not changes or not changes[0].path.startswith("messages"):
            return changes[0] if changes else None
        order = path_order(changes[0].produced_path or changes[0].path)
        return changes[0] if order <= path_order(self.old.path(self.old.end - 1)) else None

    def _reply_is_untouched(self) -> bool:
        """Then any edit lies before its thinking, where the mismatch has already looked."""
        old, new, sent, reply = self.old.history, self.new.history, self.old.sent, self._reply
        return (
            old.identities[sent:] == new.identities[reply.start : reply.stop]
            and sent in old.thinking
            and _REREAD.isdisjoint(old.blocks.kinds[sent:])
        )

    def first_moved_tool(self) -> int | None:
        """A position in the request's prompt."""
        pairs = enumerate(zip(self.old.head.digests(), self.new.head.digests(), strict=False))
        moved = (at for at, (old, new) in pairs if old != new)
        return next((at for at in moved if self.new.head.kinds[at] >= Kind.TOOL), None)

    def first_reordered_keys(self) -> int | None:
        old, new = self.old.cached, self.new.blocks
        before = dict(zip(old.digests(), old.orders(), strict=True))
        after = enumerate(zip(new.digests(), new.orders(), strict=True))
        return next(
            (at for at, (digest, order) in after if before.get(digest, order) != order), None
        )

    def first_removed_thinking(self) -> int | None:
        """A position in the earlier prompt."""
        kept, cached = self.new.history.thinking_links, self.old.cached
        links, thinking = cached.extras(), positions(cached.of_kind(THINKING_KINDS))
        return next((at for at in thinking if links[at] and links[at] not in kept), None)

    def newly_compacted(self) -> bool:
        old, new = (
            {side.history.blocks[at].digest for at in side.history.compactions}
            for side in (self.old, self.new)
        )
        return bool(new - old)

    def distance_to_breakpoint(self, runs_count_once: bool) -> int | None:
        """Positions from the cached entry to the request's next breakpoint, if it has one."""
        cached = len(_kinds_read(self.old.cached))
        for at in self.new.breakpoints:
            kinds = _kinds_read(self.new.blocks.between(0, at + 1))
            if len(kinds) >= cached:
                runs = map(RUNS.get, kinds[max(cached - 1, 0) :])
                return sum(not (runs_count_once and a and a == b) for a, b in pairwise(runs))
        return None


def _kinds_read(blocks: Blocks) -> bytes:
    read = both(blocks.flagged(IGNORED, 0), blocks.of_kind(_CONTENT_KINDS))
    return bytes(compress(blocks.kinds, read))
