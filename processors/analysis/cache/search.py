"""Looks for the plan under which a call site's requests would have cost least."""

from collections.abc import Iterator
from functools import cache
from math import ceil, fsum, inf
from typing import Any

from prefixwatch.processors.analysis.cache.causes import FIVE_MINUTES, HOUR
from prefixwatch.processors.analysis.cache.outside import FindLater, Outside
from prefixwatch.processors.analysis.cache.plans import PADDING_MARGIN, STABLE_SYSTEM, Plan
from prefixwatch.processors.analysis.cache.replay import Replay
from prefixwatch.processors.analysis.cache.shared import shared_openings

LEAST_GAIN = 0.01
"""Each step of a plan must save this share of what the prompts cost."""

# Fewer requests than these may only not have read their writes yet.
_CONVERSATIONS_TO_UNMARK, _REQUESTS_TO_SHORTEN = 5, 20

_Options = dict[str, list[Any]]
"""The values worth trying for each field of Plan, the most promising first."""


def best_plan(replay: Replay, spent: float, unseen_reads_usd: float, find_later: FindLater) -> Plan:
    """`spent` is what the prompts cost.

    `unseen_reads_usd` is what caching saved the call site's requests that cannot be replayed. A
    plan that takes caching away may lose all of it.
    """
    options = _options(replay)
    plan = _search(replay, options, spent, unseen_reads_usd, None)
    if not (plan.unmarks or plan.shortens):
        return plan
    # Only such a plan can harm requests outside the lot, so only now are they looked up.
    return _search(replay, options, spent, unseen_reads_usd, Outside(replay.requests, find_later))


def _search(
    replay: Replay,
    options: _Options,
    spent: float,
    unseen_reads_usd: float,
    outside: Outside | None,
) -> Plan:
    @cache
    def score(plan: Plan) -> float:
        if not (paid := replay.run(plan)):
            return inf
        risk = 0.0
        if plan.unmarks or plan.shortens:
            risk = unseen_reads_usd + (outside.loss(plan, paid) if outside else 0)
        return fsum(p.usd for p in paid) + risk + plan.steps * LEAST_GAIN * spent

    def improved(plan: Plan) -> Plan:
        while True:
            score(plan)
            steps = _worth_trying(plan, options, replay)
            best = min(
                [plan, *(plan._replace(**{name: value}) for name, value in steps)], key=score
            )
            if best == plan:
                return plan
            plan = best

    # A breakpoint may pay only with the TTL that keeps it alive, or with another breakpoint. So the
    # search also starts with the breakpoints added, and takes away those that are not needed.
    opened = Plan(**{name: options[name][0] for name in ("opening", "padding") if options[name]})
    ended = opened._replace(ending="last_block") if "last_block" in options["ending"] else opened
    starts = [Plan(), opened, ended]
    starts += [plan._replace(free_a_slot=True) for plan in starts if replay.run(plan) is None]
    best = min(map(improved, dict.fromkeys(starts)), key=score)
    without = best._replace(free_a_slot=False)
    return best if replay.run(without) is None else without


def _worth_trying(plan: Plan, options: _Options, replay: Replay) -> Iterator[tuple[str, Any]]:
    """Each field that could change, with its new value. The plan must have run."""
    for name, values in options.items():
        for value in (Plan._field_defaults[name], *values):
            lengthens = name == "ttl" and value.startswith("1h") and not plan.ttl
            if lengthens and plan not in replay.expired and not replay.has_an_hour:
                continue
            if name == "wait" and value and plan not in replay.overlapped and not replay.too_early:
                continue
            yield name, value


def _options(replay: Replay) -> _Options:
    requests = replay.requests
    sharing = replay.timed and replay.conversations > 1
    openings = [STABLE_SYSTEM] * bool(replay.stable) + shared_openings(requests) if sharing else []
    return {
        "opening": openings,
        "ending": _endings(replay),
        "ttl": _ttls(replay),
        "wait": [True] * sharing,
        "padding": _paddings(replay),
    }


def _endings(replay: Replay) -> list[str]:
    requests, endings = replay.requests, []
    later_turns = [sent for sent in requests if sent.last_reply >= 0]
    if later_turns and any(sent.last not in sent.marks for sent in requests):
        endings.append("last_block")
    continued = {sent.exchange.full_digest for sent in requests}
    edited = sum(sent.exchange.prefix_digest not in continued for sent in later_turns)
    if edited > len(later_turns) / 4:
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
    if replay.has_an_hour:
        return [*ttls, "5m"] if replay.timed and seen_enough else ttls[:1]
    return ttls


def _paddings(replay: Replay) -> list[int]:
    """For a breakpoint in `system` that caches nothing, because its prefix is too short."""
    short = [
        sent.minimum * PADDING_MARGIN - replay.tokens(sent, at)
        for sent in replay.requests
        if not sent.used.cached
        and (at := max((at for at in sent.marks if at < sent.head), default=-1)) >= sent.tools
        and replay.tokens(sent, at) < sent.minimum
    ]
    return [ceil(max(short))] if short else []
