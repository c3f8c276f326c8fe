"""Our own run of the prefix check, for when the API says nothing or names only one block."""

from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.processors.analysis.binding.edited import edited_blocks
from prefixwatch.processors.analysis.binding.switches import reason_to_drop
from prefixwatch.processors.analysis.diff.chain_changes import separator_removed
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.origins import Origin, origin_of, preceding_thinking


def failing_blocks(request: History, links: Links) -> Step[dict[str, list[int]]]:
    """The positions of the thinking blocks that fingerprints show to fail, by the API's reason.

    It reads only outlines of the producers, so the work grows with the length of the conversation
    and not with its square.
    """
    first = request.start(len(request.blocks))
    positions = [at for at in request.thinking if at >= first]
    producers = yield from links.producers([request.links[at] for at in positions], outline=True)
    failing: dict[str, list[int]] = {}
    origins = {}
    for at in positions:
        if producer := producers.get(request.links[at]):
            if reason := reason_to_drop(producer, request.exchange):
                failing.setdefault(reason, []).append(at)
            elif origin := origin_of(request.exchange, producer, request.links[at]):
                origins[at] = origin
    if origins and (stale := (yield from _stale(request, positions, origins, links))):
        failing[PREFIX_MISMATCH] = stale
    return failing


def _stale(
    request: History, positions: list[int], origins: dict[int, Origin], links: Links
) -> Step[list[int]]:
    """The blocks that follow an edit, or a break in the chain of thinking."""
    blocks = request.blocks
    edited = yield from edited_blocks(request, origins, links)
    preceding = yield from preceding_thinking(origins, links)
    failing: list[int] = []
    last_sent = last_passed = 0
    for at in positions:
        if (origin := origins.get(at)) and (
            at in edited
            or failing[-1:] == [at - 1]  # adjacent blocks stand or fall together
            or separator_removed(origin.reply.blocks, len(origin.reply.blocks) - 1, blocks, at)
            or (
                last_passed and at in preceding and not preceding[at].allows(last_sent, last_passed)
            )
        ):
            failing.append(at)
        else:
            last_passed = request.links[at]
        last_sent = request.links[at]
    return failing
