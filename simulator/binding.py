"""The prefix check: which replayed thinking blocks fail, why, and what becomes of them."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from . import models
from .canonical import digest
from .errors import ApiError
from .prefix import Prefix, World
from .request import REPORTING_BETA, THINKING, Json, Placed, Request
from .signatures import ThinkingSeal, verify

PREFIX = "prefix_binding_mismatch"
_REPORTED_AS = {"dropped": "thinking_dropped", "allowed": "thinking_mismatch_allowed"}


class Failure(NamedTuple):
    """A thinking block that failed. `outcome` is `dropped`, `rejected` or `allowed`."""

    path: str
    reason: str
    outcome: str
    signature: str


class Rejection(NamedTuple):
    """The first block that the request is refused for, and the prefix as it stood there."""

    placed: Placed
    seal: ThinkingSeal
    fault: str
    trail: list[int]
    paths: list[str]


@dataclass
class Verdict:
    prefix: Prefix
    failures: list[Failure] = field(default_factory=list)
    rejection: Rejection | None = None


def check(request: Request, world: World) -> Verdict:
    prefix = Prefix(request, world)
    verdict = Verdict(prefix)
    paths: list[str] = []
    last_passed, group_failed = 0, False
    for placed in request.blocks:
        if placed.block["type"] not in THINKING:
            if prefix.add(placed.block, placed.message):
                paths.append(placed.folded_path)
            group_failed = False
            continue
        signature, seal = _open(placed)
        fault = None
        if reason := _unreadable(seal, request):
            verdict.failures.append(Failure(placed.path, reason, "dropped", signature))
        elif {seal.model, request.model} <= models.CHECKED:
            fault = "group" if group_failed else _fault(seal, prefix, last_passed)
        if fault is None:
            last_passed = seal.id
            prefix.add_thinking(seal.id, kept=True)
            continue
        group_failed = True
        outcome = _outcome(request)
        verdict.failures.append(Failure(placed.path, PREFIX, outcome, signature))
        if outcome == "rejected" and verdict.rejection is None:
            verdict.rejection = Rejection(placed, seal, fault, prefix.trail[:], paths[:])
        prefix.add_thinking(seal.id, kept=outcome == "allowed")
    return verdict


def check_fallback(request: Request, model: str, world: World) -> Verdict:
    """The model that takes over checks the request anew. By then it is too late for a 400."""
    request = replace(request, model=models.family(model))
    if _outcome(request) == "rejected":
        request.behavior = "drop_block"
    return check(request, world)


def report(request: Request, verdict: Verdict) -> Json:
    """The response's `input_transformations`, if the request asked for them."""
    if REPORTING_BETA not in request.betas:
        return {}
    entries = [
        {"type": _REPORTED_AS[failure.outcome], "path": failure.path, "reason": failure.reason}
        for failure in verdict.failures
    ]
    return {"input_transformations": entries}


def _open(placed: Placed) -> tuple[str, ThinkingSeal]:
    block = placed.block
    name = "signature" if block["type"] == "thinking" else "data"
    seal = verify(block.get(name) or "", ThinkingSeal)
    if seal is None:
        raise ApiError(400, f"{placed.folded_path}: Invalid `{name}` in `{block['type']}` block")
    if seal.text != digest(block.get("thinking", "")):
        raise ApiError(
            400,
            f"{placed.folded_path}: `thinking` or `redacted_thinking` blocks in the latest "
            "assistant message cannot be modified. These blocks must remain as they were in the "
            "original response.",
        )
    return block[name], seal


def _unreadable(seal: ThinkingSeal, request: Request) -> str | None:
    if seal.model in models.ACCOUNT_BOUND:
        if seal.organization != request.account.organization:
            return "organization_binding_mismatch"
        if seal.end_user != request.end_user:
            return "end_user_binding_mismatch"
    return None if models.can_read(request.model, seal.model) else "model_binding_mismatch"


def _fault(seal: ThinkingSeal, prefix: Prefix, last_passed: int) -> str | None:
    then, now = seal.context, prefix.context
    if then.system != now.system:
        return "system"
    if then.tools != now.tools:
        return "tools"
    if then.messages != now.messages or seal.compaction not in prefix.compactions:
        return "messages"
    if then.loaded_tools != now.loaded_tools:
        return "tools"
    if seal.sent_before == prefix.sent_before:
        # Blank text counts for one thing: it keeps two thinking blocks from forming a group.
        regrouped = prefix.last != "other" and seal.adjacent != (prefix.last == "thinking")
        return "messages" if regrouped else None
    if last_passed in (0, seal.kept_before):
        return None
    return "predecessor_missing" if seal.sent_before else "predecessor_reordered"


def _outcome(request: Request) -> str:
    if request.behavior == "drop_block":
        return "dropped"
    enforced = request.model in models.ALWAYS_ENFORCED or request.account.enforced
    return "rejected" if request.behavior == "error" or enforced else "allowed"
