"""Puts a plan into words: its kind, what was seen, and the exact change to make."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from prefixwatch.core.providers import BEDROCK
from prefixwatch.processors.analysis.cache.causes import HOUR
from prefixwatch.processors.analysis.cache.plans import PADDING_MARGIN, STABLE_SYSTEM, Plan
from prefixwatch.processors.analysis.cache.replay import Replay
from prefixwatch.processors.analysis.cache.sent import Sent

OpportunityKind = Literal[
    "breakpoint_ignored",
    "under_minimum",
    "system_varies",
    "no_breakpoint",
    "writes_never_read",
    "concurrent_writes",
    "ttl_downgraded",
    "ttl_too_short",
    "ttl_too_long",
    "resumed_cold",
]


class Advice(NamedTuple):
    kind: OpportunityKind
    detail: str
    fix: str
    call_site: str = ""


RESUMED_COLD = Advice(
    "resumed_cold",
    "conversations were resumed after over an hour, when no TTL holds",
    "No breakpoint or TTL saves this. Compact a long conversation before it goes idle, or offer "
    "to start a new one.",
)
_IGNORED = Advice(
    "breakpoint_ignored",
    "the requests have breakpoints past the model's minimum, and nothing is cached",
    "Have the gateway pass `cache_control` on to the API.",
)
_WAIT = Advice(
    "concurrent_writes",
    "calls that share a prefix start together on a cold cache, and each writes it",
    "Send one call first, and the others once its response has begun.",
)
_MOST_SITES = 3
_ONE_HOUR = '`"ttl": "1h"`'
_LAST_BLOCK = "Put a breakpoint on the last block of each request"


def advise(plan: Plan, replay: Replay, example: Sent, spent: float, ignored: bool) -> Advice:
    """The step that matters most gives the kind.

    `spent` is what the prompts cost, and `ignored` says that breakpoints did not reach the API.
    """

    def cost_without(field: str) -> float:
        paid = replay.run(plan._replace(**{field: Plan._field_defaults[field]}))
        return min(sum(each.usd for each in paid), spent) if paid else 0

    steps = list(_steps(plan, replay, example))
    main = _IGNORED if ignored else max(steps, key=lambda step: round(cost_without(step[0]), 9))[1]
    fixes = [_IGNORED.fix] * ignored + [advice.fix for _, advice in steps]
    if plan.free_a_slot:
        fullest = max(replay.requests, key=lambda sent: len(sent.marks))
        first = fullest.path(min(fullest.marks))
        fixes.insert(ignored, f"To free a slot, remove `cache_control` from `{first}`.")
    return main._replace(fix=" ".join(fixes), call_site=_call_sites(plan, replay))


def _call_sites(plan: Plan, replay: Replay) -> str:
    """Those whose breakpoints change. If none do, the change is to them all."""
    requests = replay.requests
    changed = [sent for sent in requests if plan.marks(sent) != sent.marks]
    if plan.wait or plan.padding or plan.opening == STABLE_SYSTEM or not changed:
        changed = list(requests)
    sites = sorted({sent.exchange.call_site for sent in changed} - {""})
    more = [f"{len(sites) - _MOST_SITES} more"] * (len(sites) > _MOST_SITES)
    return " and ".join(sites[:_MOST_SITES] + more)


def too_short_to_pad(sent: Sent, tokens: float) -> Advice:
    return Advice(
        "under_minimum",
        _under_minimum(sent, tokens),
        "Leave it: padding the prefix to the minimum would cost more than caching saves.",
    )


def _steps(plan: Plan, replay: Replay, sent: Sent) -> Iterator[tuple[str, Advice]]:
    """Each with its field of Plan. A removal comes first, or it would undo a new breakpoint."""
    if plan.padding:
        detail = _under_minimum(sent, replay.tokens(sent, max(sent.head - 1, 0)))
        fix = (
            "Add stable text, such as examples, to `system` before its breakpoint, until "
            f"`count_tokens` gives {round(sent.minimum * PADDING_MARGIN):,} for all up to there. "
            "Padding that stops short of the minimum only costs more."
        )
        yield "padding", Advice("under_minimum", detail, fix)
    if removal := _removal(plan):
        yield "ending", removal
    if plan.opening:
        yield "opening", _opening(plan, replay, sent)
    if plan.ending and not removal:
        yield "ending", _ending(plan, sent)
    if plan.wait:
        yield "wait", _WAIT
    if plan.ttl:
        yield "ttl", _ttl(plan, replay)


def _under_minimum(sent: Sent, tokens: float) -> str:
    return (
        f"a breakpoint is set but nothing is cached: the model's minimum is {sent.minimum:,} "
        f"tokens, and the prefix has about {tokens:,.0f}"
    )


def _removal(plan: Plan) -> Advice | None:
    where = {"unmark_messages": "the top level and from `messages`", "unmark_all": "the requests"}
    if plan.ending not in where:
        return None
    return Advice(
        "writes_never_read",
        "too little of what is written to the cache is read to pay for writing it",
        f"Remove `cache_control` from {where[plan.ending]}.",
    )


def _opening(plan: Plan, replay: Replay, sent: Sent) -> Advice:
    at = plan.opening_position(sent)
    if at < 0:
        sent = next(other for other in replay.requests if plan.opening_position(other) >= 0)
        at = plan.opening_position(sent)
    ttl = f" with {_ONE_HOUR}" if not plan.ttl and plan.marks(sent)[at] == HOUR else ""
    if plan.opening == STABLE_SYSTEM:
        parts = [replay.stable[sent.exchange.system], *replay.stable.values()]
        varying = next(part.varying for part in parts if part.varying)
        return Advice(
            "system_varies",
            f"{varying} differs between conversations",
            "Split `system` in two blocks: first the lines that all conversations share, with "
            f"`cache_control`{ttl}, and then the lines that vary, without.",
        )
    block = "the last of `tools`" if at < sent.tools else f"`{sent.path(at)}`"
    as_list = " (send that string as a list of one text block)" * sent.is_plain_string(at)
    return Advice(
        "no_breakpoint",
        f"conversations share about {replay.tokens(sent, at):,.0f} tokens, up to {block}, with no "
        "breakpoint at their end",
        f"Put `cache_control`{ttl} on {block}{as_list}.",
    )


def _ending(plan: Plan, sent: Sent) -> Advice:
    if plan.ending == "last_reply":
        return Advice(
            "no_breakpoint",
            "each turn resends the history, but not the last user message as it was",
            "Put a breakpoint on the last block of the last assistant message, and none after it.",
        )
    # Bedrock's InvokeModel and Converse refuse a top-level `cache_control`.
    how = "" if sent.exchange.provider == BEDROCK else ", with a top-level `cache_control`"
    return Advice(
        "no_breakpoint", "each turn resends the history at full price", f"{_LAST_BLOCK}{how}."
    )


def _ttl(plan: Plan, replay: Replay) -> Advice:
    on_an_hour = all(ttl == HOUR for sent in replay.requests for ttl in sent.marks.values())
    marked = any(sent.marks for sent in replay.requests)
    if plan.ttl == "1h":
        fix = f"Set {_ONE_HOUR} on every breakpoint."
    elif plan.ttl == "5m":
        fix = "Remove `ttl` from every breakpoint."
    else:
        opening = "`tools` and `system`"
        if plan.opening and plan.opening.section == "messages":
            opening += ", up to the new one"
        fix = f"Set {_ONE_HOUR} on the breakpoints in {opening}, and no `ttl` on later ones."
    if plan.ttl == "5m" or (plan.ttl == "1h_opening" and marked and on_an_hour):
        return Advice("ttl_too_long", "too few pauses pass five minutes to pay for 1h writes", fix)
    if any(sent.downgraded for sent in replay.requests):
        gateway = f"Have the gateway pass {_ONE_HOUR} on to the API."
        return Advice(
            "ttl_downgraded",
            "the requests ask for 1h, but are billed for 5m, and entries expire",
            gateway if plan.ttl == "1h" else f"{gateway} {fix}",
        )
    return Advice("ttl_too_short", "entries expire in pauses of 5 to 60 minutes", fix)
