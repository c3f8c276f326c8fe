"""What the conversations of one call site have in common, which is where a breakpoint may pay."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from prefixwatch.core.fingerprints.columns import Blocks
from prefixwatch.core.fingerprints.records import IGNORED, split_lines
from prefixwatch.processors.analysis.cache.sent import Sent, Spot

_MOST_SPOTS = 2


def shared_openings(requests: Sequence[Sent]) -> list[Spot]:
    """Where a conversation most often parts from the earlier ones, with no breakpoint there."""
    seen: set[int] = set()
    conversations: set[int] = set()
    weights: Counter[Spot] = Counter()
    for sent in requests:
        if sent.conversation in conversations:
            continue
        conversations.add(sent.conversation)
        at = sent.markable(len(seen.intersection(sent.keys)) - 1)
        seen.update(sent.keys)
        # Conversations that begin alike by chance share `system` all the same.
        for end in {at, min(at, sent.head - 1)}:
            if end not in sent.marks and (spot := sent.spot(end)):
                weights[spot] += round(sent.weights[end])
    return [spot for spot, _ in weights.most_common(_MOST_SPOTS)]


class StablePart(NamedTuple):
    """The lines of one `system` that most of the others have too."""

    identity: int
    share: float
    """Of the bytes of `system`."""
    varying: str
    """Where the first other line is, in words. Empty if there is none."""


def stable_parts(requests: Sequence[Sent]) -> dict[str, StablePart]:
    """By the fingerprints of each `system`. Empty unless they differ, and have lines in common."""
    systems = {sent.exchange.system: sent.exchange.system_lines for sent in requests}
    split = {system: _blocks(system, lines) for system, lines in systems.items()}
    if len({tuple(block.lines for block in blocks) for blocks in split.values()}) < 2:
        return {}
    counts = Counter(
        line for blocks in split.values() for line in {x for block in blocks for x in block.lines}
    )
    stable = {line for line, count in counts.items() if count > len(split) / 2}
    # Fingerprints have no size for a line, but the shared lines fit in the smallest that has them.
    smallest: dict[tuple[str, ...], int] = {}
    for blocks in split.values():
        for block in blocks:
            kept = block.kept(stable)
            smallest[kept] = min(block.size, smallest.get(kept, block.size))
    parts = {system: _stable_part(blocks, stable, smallest) for system, blocks in split.items()}
    return parts if any(part.share and part.varying for part in parts.values()) else {}


class _SystemBlock(NamedTuple):
    number: int
    size: int
    lines: tuple[str, ...]

    def kept(self, stable: set[str]) -> tuple[str, ...]:
        return tuple(filter(stable.__contains__, self.lines))


def _blocks(system: str, lines: str) -> list[_SystemBlock]:
    return [
        _SystemBlock(
            number,
            block.size,
            tuple(split_lines(text)),
        )
        for number, (block, text) in enumerate(
            zip(Blocks.of(system), lines.split(","), strict=False)
        )
        if text and not block.flags & IGNORED
    ]


def _stable_part(
    blocks: list[_SystemBlock], stable: set[str], smallest: dict[tuple[str, ...], int]
) -> StablePart:
    size, varying, moves = 0.0, "", False
    for block in blocks:
        kept = block.kept(stable)
        # Blank lines repeat and weigh nothing, so each distinct line counts once.
        share = len(set(kept)) / len(set(block.lines))
        size += min(block.size * share, smallest[kept]) if share >= 0.5 else 0
        moves |= bool(kept) and (share < 1 or bool(varying))
        if share < 1 and not varying:
            line = next(at for at, line in enumerate(block.lines, 1) if line not in stable)
            varying = f"line {line} of `system{f'.{block.number}' * (len(blocks) > 1)}`"
    identity = hash(tuple(block.kept(stable) for block in blocks))
    # If what varies is in later blocks of its own already, a breakpoint before them is enough.
    return StablePart(identity, size / (sum(b.size for b in blocks) or 1), varying if moves else "")
