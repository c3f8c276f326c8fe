"""The alert rules. Each has a query in queries/ and a runbook in runbooks/."""

from dataclasses import replace

from prefixwatch.alerts.rule import DAY, HOUR, MINUTE, Rule
from prefixwatch.core.findings import PREFIX_MISMATCH

MISMATCH = Rule(
    name="PrefixBindingMismatch",
    severity="critical",
    query="mismatches",
    condition=f"reason = '{PREFIX_MISMATCH}' AND outcome != 'unreported'",
    labels=(
        *("service", "reason", "cause", "place"),
        *("incident", "version", "model", "outcome", "first_changed"),
    ),
    group_by=("service", "reason", "cause", "place"),
    annotations={
        "summary": "{deploy}: {finding}",
        "description": (
            "{reason} ({outcome}) in {deploy}: {full_finding}.\n"
            "Fix: {fix}\n"
            "This cause and place in the last hour: requests {requests}, incidents {incidents}, "
            "cache waste {dollars}."
        ),
        "cause": "{known_cause}",
        "first_changed": "{known_first_changed}",
        "detail": "{detail}",
        "fix": "{fix}",
        "requests": "{requests}",
        "incidents": "{incidents}",
        "wasted_usd": "{wasted_usd}",
        "request_id": "{request_id}",
        "trace_id": "{trace_id}",
    },
    window=HOUR,
    every=10,
    events=True,
)

RULES = (
    MISMATCH,
    replace(
        MISMATCH,
        name="UnreportedMismatch",
        severity="warning",
        condition=f"reason = '{PREFIX_MISMATCH}' AND outcome = 'unreported'",
    ),
    replace(
        MISMATCH,
        name="OtherBindingMismatch",
        severity="warning",
        condition=f"reason != '{PREFIX_MISMATCH}'",
    ),
    Rule(
        name="ThinkingStripped",
        severity="warning",
        query="thinking_stripped",
        labels=("service", "version"),
        group_by=("service",),
        annotations={
            "summary": "{service} {version}: replies are sent back without their thinking",
            "description": "Requests in the last hour: {requests}.\nFix: {fix}",
        },
        window=HOUR,
        every=10,
        events=True,
    ),
    Rule(
        name="UnattributedMismatch",
        severity="warning",
        query="unattributed",
        labels=("service", "cause"),
        group_by=("service", "cause"),
        annotations={
            "summary": "{service}: the edit behind some mismatches cannot be named ({cause})",
            "description": (
                "Requests in the last hour: {requests}, as in incident {example}.\nFix: {fix}"
            ),
        },
        window=HOUR,
        pending=5 * MINUTE,
        events=True,
    ),
    Rule(
        name="CacheWaste",
        severity="warning",
        query="cache_waste",
        labels=("service",),
        group_by=("service",),
        annotations={
            "summary": "{service}: cache misses wasted {dollars} in the last hour",
            "description": "The costliest cause is {cause}.\nFix: {fix}",
            "wasted_usd": "{wasted_usd}",
        },
        window=HOUR,
        pending=5 * MINUTE,
    ),
    Rule(
        name="HitRateFell",
        severity="warning",
        query="hit_rate",
        labels=("service", "version"),
        group_by=("service", "version"),
        annotations={
            "summary": "{service} {version}: the cache hit rate fell to {percent}%",
            "description": "It was {previous_percent}% in version {previous_version}.",
        },
        window=4 * DAY,
        pending=15 * MINUTE,
        events=True,
    ),
    Rule(
        name="ReportingOff",
        severity="info",
        query="reporting_off",
        labels=("service",),
        annotations={
            "summary": "{service}: some requests leave mismatch reporting or handling unset",
            "description": (
                "In the last 7 days, requests without the reporting beta: {without_beta}; "
                "without prefix_mismatch_behavior: {behavior_unset}."
            ),
        },
        window=7 * DAY,
        every=5 * MINUTE,
        pending=HOUR,
    ),
    Rule(
        name="PipelineSilent",
        severity="warning",
        query="pipeline_silent",
        labels=("part",),
        annotations={
            "summary": "No prefixwatch processor is running",
            "description": "Mismatches cannot alert until one is.",
        },
        window=2 * MINUTE,
        pending=3 * MINUTE,
    ),
    Rule(
        name="TrafficStopped",
        severity="warning",
        query="traffic_stopped",
        labels=("part",),
        annotations={
            "summary": "No span has reached prefixwatch since {since} UTC",
            "description": "Before that, spans came in every half hour for a day.",
        },
        window=7 * DAY,
        every=5 * MINUTE,
        pending=5 * MINUTE,
    ),
    Rule(
        name="PipelineLagging",
        severity="warning",
        query="pipeline_lagging",
        labels=("part",),
        annotations={
            "summary": "prefixwatch is {seconds} s behind",
            "description": "Alerts are late by as much.",
        },
        window=2 * MINUTE,
        pending=5 * MINUTE,
    ),
    Rule(
        name="PipelineDropping",
        severity="warning",
        query="pipeline_dropping",
        labels=("loss", "origin"),
        group_by=("loss",),
        annotations={
            "summary": "prefixwatch is losing data: {loss} in {origin}",
            "description": "Lost in the last hour: {lost}. A mismatch among them may not alert.",
        },
        window=HOUR,
        events=True,
    ),
)


def rules_for(contact: str) -> tuple[Rule, ...]:
    """Only what is critical wakes someone."""
    return tuple(rule for rule in RULES if contact != "pagerduty" or rule.severity == "critical")
