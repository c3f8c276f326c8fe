"""Two consecutive prompts as the cache sees them: in order, and up to a breakpoint."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints import (
    ASSISTANT,
    BREAKPOINT,
    IGNORED,
    ONE_HOUR,
    RECORD_CHARS,
    ROLE,
    THINKING_KINDS,
    Block,
    Kind,
)
from prefixwatch.processors.analysis.changes import content_changes, path_order
from prefixwatch.processors.analysis.history import History

_RUNS: dict[int, int] = {Kind.TOOL_USE: 1, Kind.TOOL_RESULT: 2, Kind.TOOL_RESULT_WITH_MEDIA: 2}


class CachedPrompt:
    """Tools, system and messages as one list, less what the model does not read."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.sent = len(history.exchange.messages) // RECORD_CHARS
        """How many of the history's blocks are the prompt's, and not the reply's."""
        self.start = history.start(self.sent)
        self.head = [t for t in history.tools if t.kind != Kind.DEFERRED_TOOL] + history.system

    @cached_property
    def blocks(self) -> list[Block]:
        return self.head + self.history.blocks[self.start : self.sent]

    @cached_property
    def breakpoints(self) -> list[int]:
        marked = [at for at, block in enumerate(self.blocks) if block.flags & BREAKPOINT]
        automatic = self.history.exchange.automatic_cache and self.blocks
        return [*marked, len(self.blocks) - 1] if automatic else marked

    @property
    def end(self) -> int:
        """How many blocks were cached. With no breakpoint in sight, a gateway may have set one."""
        return self.breakpoints[-1] + 1 if self.breakpoints else len(self.blocks)

    @property
    def ttl(self) -> str:
        """Of the last breakpoint, or empty if there is none."""
        if not self.breakpoints:
            return ""
        own = "1h" if self.blocks[self.breakpoints[-1]].flags & ONE_HOUR else "5m"
        return self.history.exchange.automatic_cache or own

    def path(self, at: int) -> str:
        if at >= len(self.head):
            return self.history.items[self.start + at - len(self.head)].path
        read = [i for i, tool in enumerate(self.history.tools) if tool.kind != Kind.DEFERRED_TOOL]
        return f"tools.{read[at]}" if at < len(read) else f"system.{at - len(read)}"

    def has(self, thinking_path: str) -> bool:
        """Whether a thinking block at this path was among what it cached."""
        at = self.history.thinking_at.get(thinking_path)
        return at is not None and 0 <= at - self.start < self.end - len(self.head)

    def size(self, end: int) -> int:
        """Bytes, up to a position in the history's blocks."""
        return sum([block.size for block in self.head + self.history.blocks[self.start : end]])


class Pair:
    """A request and the exchange whose reply it continues. `earlier` must include that reply."""

    def __init__(self, earlier: History, request: History) -> None:
        self.old, self.new = CachedPrompt(earlier), CachedPrompt(request)
        blocks = request.blocks
        end = len(blocks)
        while end and blocks[end - 1].flags & ROLE != ASSISTANT:
            end -= 1
        start = end
        while start and blocks[start - 1].flags & ROLE == ASSISTANT:
            start -= 1
        self._reply = range(start, end)

    def remaining_share(self) -> float:
        """Of the earlier prompt's bytes. 1 unless it has been cut or shortened."""
        old, new = self.old.history.exchange, self.new.history.exchange
        if old.full_digest == new.prefix_digest or self.new.start >= self._reply.start > 0:
            return 1
        before = self.old.size(self.old.sent)
        return min(self.new.size(self._reply.start) / before, 1) if before else 1

    def first_edit(self) -> Change | None:
        """Only an edit within what was cached can explain a miss."""
        old, new = self.old.history, self.new.history
        if old.exchange.full_digest == new.exchange.prefix_digest or not self.old.end:
            return None
        changes = content_changes(old, len(old.blocks), new, self._reply.stop)
        if not changes or not changes[0].path.startswith("messages"):
            return changes[0] if changes else None
        place = path_order(changes[0].produced_path or changes[0].path)
        return changes[0] if place <= path_order(self.old.path(self.old.end - 1)) else None

    def first_moved_tool(self) -> int | None:
        """A position in the request's prompt."""
        pairs = enumerate(zip(self.old.head, self.new.head, strict=False))
        moved = (at for at, (old, new) in pairs if old.digest != new.digest)
        return next((at for at in moved if self.new.head[at].kind >= Kind.TOOL), None)

    def first_reordered_keys(self) -> int | None:
        orders = {block.digest: block.order for block in self.old.blocks[: self.old.end]}
        blocks = enumerate(self.new.blocks)
        return next((at for at, b in blocks if orders.get(b.digest, b.order) != b.order), None)

    def first_removed_thinking(self) -> int | None:
        """A position in the earlier prompt."""
        kept = self.new.history.thinking_links
        for at, block in enumerate(self.old.blocks[: self.old.end]):
            if block.kind in THINKING_KINDS and block.extra and block.extra not in kept:
                return at
        return None

    def newly_compacted(self) -> bool:
        old, new = (
            {side.history.blocks[at].digest for at in side.history.compactions}
            for side in (self.old, self.new)
        )
        return bool(new - old)

    def distance_to_breakpoint(self, runs_count_once: bool) -> int | None:
        """Positions from the cached entry to the request's next breakpoint, if it has one."""
        cached = len(_read(self.old.blocks[: self.old.end]))
        for at in self.new.breakpoints:
            blocks = _read(self.new.blocks[: at + 1])
            if len(blocks) >= cached:
                runs = [_RUNS.get(b.kind) for b in blocks[max(cached - 1, 0) :]]
                return sum(not (runs_count_once and a and a == b) for a, b in pairwise(runs))
        return None


def _read(blocks: Sequence[Block]) -> list[Block]:
    return [b for b in blocks if not b.flags & IGNORED and b.kind < Kind.MESSAGE_FIELDS]
