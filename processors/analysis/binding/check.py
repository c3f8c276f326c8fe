"""Our own run of the prefix check, for when the API says nothing or names only one block."""

from prefixwatch.processors.analysis.binding.edited import edited_blocks
from prefixwatch.processors.analysis.diff.chain_changes import separator_removed
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.origins import origin_of, preceding_thinking


def failing_blocks(request: History, links: Links) -> Step[list[int]]:
    """Positions of the thinking blocks that fingerprints show to fail the check.

    It reads only outlines of the producers, so the work grows with the length of the conversation
    and not with its square.
    """
    blocks, first = request.blocks, request.start(len(request.blocks))
    positions = [at for at in request.thinking if at >= first]
    producers = yield from links.producers([request.links[at] for at in positions], outline=True)
    origins = {
        at: origin
        for at in positions
        if (
            origin := origin_of(
                request.exchange, producers.get(request.links[at]), request.links[at]
            )
        )
    }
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
