"""Plain words for the names that findings have. A name that is not here is shown as it is."""

from collections import Counter

from prefixwatch.processors.queries.problem_model import Problem

KINDS = {
    "prefix_binding_mismatch": "Edited history",
    "model_binding_mismatch": "Thinking from another model",
    "organization_binding_mismatch": "Thinking from another account",
    "end_user_binding_mismatch": "Thinking from another end user",
    "latent_mismatch": "Will break on the next model",
    "thinking_stripped": "Thinking left out",
    "thinking_modified": "Thinking modified",
    "signature_corrupted": "Invalid signature",
    "beta_missing": "Beta header missing",
    "request_rejected": "Request rejected",
    "not_comparable": "Could not be compared",
    "cache_miss": "Cache miss",
}

OUTCOMES = {
    "rejected": "The API answered 400.",
    "dropped": "The API dropped the thinking, and answered without it.",
    "unreported": "The API did not report it, but the fingerprints show that the thinking failed.",
    "allowed": "The API reported the mismatch, and let the thinking through.",
    "warned": "Something is wrong with the request, but it is not a mismatch.",
    "missed": "The request paid again for tokens that the cache held.",
}
"""The worst first."""

VERDICTS = {
    "clean": "{} is clean",
    "failing": "{} still fails",
    "too_early": "It is too early to say whether {} is clean",
}

DONE = {
    "resolve": "Resolved. A new failure of its own reopens a problem as regressed.",
    "reopen": "Reopened.",
    "snooze": "Snoozed. A problem that gets worse wakes early.",
    "wake": "The snooze has ended.",
}


def failures_by_outcome(problem: Problem) -> list[tuple[str, int]]:
    """Over all its versions, the worst outcome first."""
    counts: Counter[str] = Counter()
    for version in problem.versions:
        counts += Counter(version.own) + Counter(version.inherited)
    return [(name, counts[name]) for name in dict.fromkeys([*OUTCOMES, *counts]) if counts[name]]


def failures_by_version(problem: Problem) -> list[tuple[str, int]]:
    """The version with the most failures first."""
    counts = Counter({each.version: each.failures for each in problem.versions})
    return (+counts).most_common()
