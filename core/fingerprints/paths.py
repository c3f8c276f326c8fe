"""Where each message block sits, as the client sent it and as a 400 counts it."""

import re
from bisect import bisect_left, bisect_right

from prefixwatch.core.fingerprints.columns import Blocks, positions
from prefixwatch.core.fingerprints.records import ROLE, STARTS_MESSAGE, SYSTEM, THINKING_KINDS, Kind

_NUMBER = "(0|[1-9][0-9]{0,9})"
_PATH = re.compile(rf"messages\.{_NUMBER}\.content\.{_NUMBER}")
_UNINDEXED = range(Kind.MESSAGE_FIELDS, 256)


def block_path(message: int, index: int) -> str:
    return f"messages.{message}.content.{index}"


class Layout:
    """With `folded`, system messages and runs of one role count as part of the message before."""

    def __init__(self, blocks: Blocks, folded: bool = False) -> None:
        starts = positions(blocks.flagged(STARTS_MESSAGE, STARTS_MESSAGE))
        self._bounds = [*(_fold(starts, blocks) if folded else starts), len(blocks)]
        self._unindexed = positions(blocks.of_kind(_UNINDEXED))

    def message(self, at: int) -> int:
        return bisect_right(self._bounds, at) - 1

    def span(self, message: int) -> range:
        """The positions of its blocks. Message -1 is whatever precedes the first."""
        return range(self._bounds[message] if message >= 0 else 0, self._bounds[message + 1])

    def indexes(self, at: int) -> tuple[int, int]:
        """The message index and content index of the block at this position."""
        message = bisect_right(self._bounds, at) - 1
        start = self._bounds[message] if message >= 0 else 0
        skipped = bisect_left(self._unindexed, at) - bisect_left(self._unindexed, start)
        return message, at - start - skipped

    def find(self, path: str) -> int | None:
        """The position of the content block at `path`, if there is one."""
        match = _PATH.fullmatch(path)
        if not match or (message := int(match[1])) >= len(self._bounds) - 1:
            return None
        span = self.span(message)
        at = span.start + int(match[2])
        unindexed = self._unindexed
        for skipped in unindexed[
            bisect_left(unindexed, span.start) : bisect_left(unindexed, span.stop)
        ]:
            at += skipped <= at
        return at if at in span else None


def find_thinking(blocks: Blocks, path: str) -> int | None:
    """The position of the thinking block that a 400 names. Its index is usually a folded one."""
    for folded in (True, False):
        at = Layout(blocks, folded).find(path)
        if at is not None and blocks.kinds[at] in THINKING_KINDS:
            return at
    return None


def _fold(starts: list[int], blocks: Blocks) -> list[int]:
    kept, role = [], None
    for at in starts:
        if role is None or blocks.flags[at] & ROLE not in (role, SYSTEM):
            kept.append(at)
            role = blocks.flags[at] & ROLE
    return kept
