"""What the analysis should find in one request: the simulator's verdict, and the planted edits."""

import re
from dataclasses import dataclass, field

from tests.support.agents.history import CHAIN_CAUSES

PREFIX = "prefix_binding_mismatch"
END_USER = "end_user_binding_mismatch"
SHORTENINGS = {"tail_kept", "rolling_truncation", "messages_removed"}
SWITCHES = {
    "model_binding_mismatch": "model_switched",
    "organization_binding_mismatch": "organization_switched",
    END_USER: "end_user_switched",
}


@dataclass
class Expected:
    outcome: str
    block_path: str
    blocks: int
    # Of the first failing block. Requests that share it and the reason share an incident.
    signature: str
    producer_version: str
    cause: str
    first_changed: str | None = None
    # Paths that `changes` must have, and the only causes that its entries may have.
    changes: set = field(default_factory=set)
    causes: set = field(default_factory=set)


@dataclass
class Sent:
    """One exchange, with its answers."""

    conversation: int
    service: str
    version: str
    capture: dict
    mismatches: dict
    # Warnings that must be given, and more that may be.
    warnings: set
    tolerated: set


def expected_mismatches(history, body, response, failed_before):
    """By reason. `failed_before` has the signatures that failed in the last request to succeed."""
    reported = "input_transformations" in (response.message or {})
    # Nothing is inferred of a token count, nor of a history that only the server holds.
    inferable = "max_tokens" in body and body.get("thread", {}).get("type") != "continue"
    paths = history.paths()
    blocks = {paths[block["_id"]]: block for _, block in history.thinking()}
    expected = {}
    for reason in {failure.reason for failure in response.failures}:
        # Without the array, a 400 tells only of an edit, and nothing tells of another end user.
        told = reason == PREFIX if response.status == 400 else inferable and reason != END_USER
        if not (reported or told):
            continue
        failures = [failure for failure in response.failures if failure.reason == reason]
        first = failures[0]
        found = expected[reason] = Expected(
            outcome=first.outcome if reported or response.status == 400 else "unreported",
            block_path=first.path,
            blocks=len(failures),
            signature=first.signature,
            producer_version=blocks[first.path]["_version"],
            cause=SWITCHES.get(reason, ""),
        )
        if reason == PREFIX:
            edits = [history.edits_before(blocks[failure.path]) for failure in failures]
            new = [
                e
                for e, f in zip(edits, failures, strict=True)
                if failed_before is not None and f.signature not in failed_before
            ]
            found.first_changed, found.cause = _blame(edits[0])
            if response.status != 400:
                is_new = failed_before is not None and failures[-1].signature not in failed_before
                _blame_newer_edit(found, edits[-1], blocks[failures[-1].path]["_version"], is_new)
            found.changes = {path for path, _ in content_edits(edits[0] + (new[0] if new else []))}
            found.causes = {
                cause for each in edits for _, causes in each for cause in causes.split(" or ")
            }
    return expected


def content_edits(edits):
    return [edit for edit in edits if edit[1] not in (*CHAIN_CAUSES, "unexplained")]


def _blame_newer_edit(found, edits, version, is_new):
    """In a conversation that was broken already, a new edit of another kind must be named.

    On later turns either may be. `edits` are those since the last failing block was produced.
    """
    path, cause = _blame(edits)
    was_broken = found.first_changed not in {None, *(each for each, _ in edits)}
    # No later block shows a break in the chain, so its age cannot be told.
    in_chain = found.cause in CHAIN_CAUSES
    kinds = {(found.cause, _place(found.first_changed)), (cause, _place(path))}
    if (
        not (path and (was_broken or in_chain) and len(kinds) == 2)
        or {found.cause, cause} <= SHORTENINGS
    ):
        return
    # A cause with two readings may be of the old one's kind after all.
    certain = is_new and not in_chain and " or " not in found.cause + cause
    for name, value in (("first_changed", path), ("cause", cause), ("producer_version", version)):
        setattr(found, name, value if certain else f"{getattr(found, name)} or {value}")


def _place(path):
    return re.sub(r"\.\d+", "", path or "")


def _blame(edits):
    visible = content_edits(edits) or [edit for edit in edits if edit[1] in CHAIN_CAUSES]
    if visible:
        return visible[0]
    return None, "unexplained" if edits else "a failure with no planted edit"
