"""Looks for the plan under which a call site's requests would have cost least."""

from itertools import pairwise
from math import ceil, fsum, inf
from typing import Any

from prefixwatch.processors.analysis.cache.causes import FIVE_MINUTES, HOUR
from prefixwatch.processors.analysis.cache.plans import STABLE_SYSTEM, Plan
from prefixwatch.processors.analysis.cache.replay import Replay
from prefixwatch.processors.analysis.cache.shared import shared_openings

LEAST_GAIN = 0.01
"""Each step of a plan must save this share of what the prompts cost."""

# Fewer requests than these may only not have read their writes yet.
_CONVERSATIONS_TO_UNMARK, _REQUESTS_TO_SHORTEN = 5, 20
# Padding aims past the minimum, because a prefix's tokens are estimated from its bytes.
_PADDING_MARGIN, _PADDING_STEP = 1.05, 10

_Options = dict[str, list[Any]]
"""The values worth trying for each field of Plan, the most promising first."""


def best_plan(replay: Replay, spent: float, unseen_reads_usd: float) -> Plan:
    """`spent` is what the prompts cost.

    `unseen_reads_usd` is what caching saved the call site's requests that cannot be replayed. A
    plan that takes caching away may lose all of it.
    """
    options = _options(replay)

    def score(plan: Plan) -> float:
        paid = replay.run(plan)
        risk = unseen_reads_usd if plan.unmarks or plan.ttl in ("5m", "1h_opening") else 0
        return fsum(p.usd for p in paid) + risk + plan.steps * LEAST_GAIN * spent if paid else inf

    def improved(plan: Plan) -> Plan:
        while True:
            neighbours = [
                plan._replace(**{name: value})
                for name, values in options.items()
                for value in (Plan._field_defaults[name], *values)
            ]
            if (best := min([plan, *neighbours], key=score)) == plan:
                return plan
            plan = best

    # Some changes pay only together, such as a breakpoint and the TTL that keeps it alive. So the
    # search also starts from all that adds caching, and takes away what is not needed.
    adding = {name: values[0] for name, values in options.items() if values}
    adding["ending"] = "last_block" if "last_block" in options["ending"] else ""
    adding["ttl"] = "1h" if "1h" in options["ttl"] else ""
    starts = {Plan(), Plan(**adding), Plan(**adding)._replace(ending="")}
    return min(map(improved, starts), key=lambda plan: (score(plan), plan.steps, repr(plan)))


def _options(replay: Replay) -> _Options:
    requests = replay.requests
    sharing = replay.timed and replay.conversations > 1
    openings = [STABLE_SYSTEM] * bool(replay.stable) + shared_openings(requests) if sharing else []
    overlap = any(
        later.too_early or later.began < earlier.readable for earlier, later in pairwise(requests)
    )
    return {
        "opening": openings,
        "ending": _endings(replay),
        "ttl": _ttls(replay),
        "wait": [True] * (sharing and overlap),
        "padding": _paddings(replay),
    }


def _endings(replay: Replay) -> list[str]:
    requests, endings = replay.requests, []
    later_turns = [sent for sent in requests if sent.last_reply >= 0]
    if later_turns and any(sent.last not in sent.marks for sent in requests):
        endings.append("last_block")
    continued = {sent.exchange.full_digest for sent in requests}
    if any(sent.exchange.prefix_digest not in continued for sent in later_turns):
        endings.append("last_reply")
    if replay.conversations >= _CONVERSATIONS_TO_UNMARK:
        if any(at >= sent.head for sent in requests for at in sent.marks):
            endings.append("unmark_messages")
        if any(at < sent.head for sent in requests for at in sent.marks):
            endings.append("unmark_all")
    return endings


def _ttls(replay: Replay) -> list[str]:
    ttls = ["1h", "1h_opening"] if replay.seconds > FIVE_MINUTES else []
    seen_enough = replay.seconds > HOUR or len(replay.requests) >= _REQUESTS_TO_SHORTEN
    if any(HOUR in sent.marks.values() for sent in replay.requests):
        return [*ttls, "5m"] if replay.timed and seen_enough else ttls[:1]
    return ttls


def _paddings(replay: Replay) -> list[int]:
    """For a breakpoint in `system` that caches nothing, because its prefix is too short."""
    short = [
        sent.minimum * _PADDING_MARGIN - replay.tokens(sent, at)
        for sent in replay.requests
        if not sent.used.cached
        and (at := max((at for at in sent.marks if at < sent.head), default=-1)) >= sent.tools
        and replay.tokens(sent, at) < sent.minimum
    ]
    return [ceil(max(short) / _PADDING_STEP) * _PADDING_STEP] if short else []
