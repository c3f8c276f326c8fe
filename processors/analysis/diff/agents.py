"""Recognizes a history that has passed from one agent to another."""

from msgspec.structs import replace

from prefixwatch.core.findings import Change
from prefixwatch.core.fingerprints.columns import positions
from prefixwatch.core.fingerprints.records import IGNORED, Kind
from prefixwatch.processors.analysis.diff.head_changes import line_digests
from prefixwatch.processors.analysis.lookup.history import History

# Frameworks name the tool that hands a conversation over in one of these ways.
_HANDOFF_PREFIXES = ("transfer_to_", "handoff_to_")
_FEW_LINES = 3


def mark_agent_switch(changes: list[Change], old: History, new: History) -> list[Change]:
    """Gives the changes to `tools` and `system` this cause, if they make it another agent.

    Call it only where `system` differs. Each of these is agent_switched:
    "Triage", [lookup, transfer_to_billing] -> "Billing", [lookup]  a handoff
    "Help the user", [search, fetch] -> "Summarize this", []        a summarizer gets the history
    no system, [transcript] -> "Help the user", [summary]           its reply joins the history
    """
    before, after = _offered(old), _offered(new)
    is_handoff = any(name.startswith(_HANDOFF_PREFIXES) for name in before - after)
    is_another = _system_was_replaced(old, new) and (
        _tools_were_replaced(old, new) or _share_only_the_reply(old, new)
    )
    if not (is_handoff or is_another):
        return changes
    detail = "`system` is another agent's"
    if before != after:
        detail += f"; tools: {_listed(before)} -> {_listed(after)}"
    return [
        change
        if change.path.startswith("messages")
        else replace(change, cause="agent_switched", detail=detail)
        for change in changes
    ]


def _offered(history: History) -> set[str]:
    tools = zip(history.tool_names, history.tools.kinds, strict=True)
    return {name for name, kind in tools if kind != Kind.DEFERRED_TOOL}


def _system_was_replaced(old: History, new: History) -> bool:
    # `extra` leaves out digits, so a prompt of one line with a clock in it is still known.
    before, after = ({side.system[at].extra for at in _system(side)} for side in (old, new))
    return before.isdisjoint(after) and _mostly_differ(_lines(old), _lines(new))


def _tools_were_replaced(old: History, new: History) -> bool:
    """An agent that only gains tools is still the same one, unless it had none."""
    before, after = _offered(old), _offered(new)
    if before:
        return bool(before - after) and _mostly_differ(before, after)
    # That is weak evidence, and so is a short prompt, which any edit at all replaces.
    return bool(after) and max(len(_lines(old)), len(_lines(new))) > _FEW_LINES


def _share_only_the_reply(old: History, new: History) -> bool:
    """Only one of them has `system` or has tools, and nothing that `old` was asked is in `new`."""
    if len({(bool(_system(side)), bool(_offered(side))) for side in (old, new)}) == 1:
        return False
    reply = old.layout.span(old.layout.message(len(old.blocks) - 1))
    return set(old.content(0, reply.start)).isdisjoint(new.identities)


def _system(history: History) -> list[int]:
    return positions(history.system.flagged(IGNORED, 0))


def _lines(history: History) -> set[str]:
    return {line for at in _system(history) for line in line_digests(history, at)}


def _mostly_differ(before: set[str], after: set[str]) -> bool:
    return 2 * len(before & after) < max(len(before), len(after))


def _listed(names: set[str]) -> str:
    first = sorted(names)[:3]
    more = len(names) - len(first)
    return ", ".join(first) + f" and {more} more" * (more > 0) or "none"
