"""The alert rules. Each has a query in queries/ and a runbook in runbooks/."""

from dataclasses import replace

from prefixwatch.alerts.rule import DAY, HOUR, MINUTE, Rule
from prefixwatch.core.causes import PRODUCER_UNSEEN
from prefixwatch.core.dimensions import NAMES
from prefixwatch.core.findings import PREFIX_MISMATCH

_CODE = ("call_site", "made_by", "framework")
_FIGURES = ("requests", "incidents", "wasted_usd")
_REQUEST = ("request_id", "trace_id")

# An upgrade brings up no problem that had stopped failing, and a late producer gets its chance.
_LASTING = f"""state IN ('open', 'regressed')
        AND last_found >= (SELECT min(applied) FROM {{database}}.migrations WHERE number = 10)
        AND (cause != '{PRODUCER_UNSEEN}' OR first_seen <= $__toTime_ms - INTERVAL 30 SECOND)"""

EVERYONE = ("webhook", "slack", "pagerduty")
"""For the rules that say that alerts themselves may not arrive."""

MISMATCH = Rule(
    name="PrefixBindingMismatch",
    severity="critical",
    contacts=("webhook",),
    query="mismatches",
    condition=f"reason = '{PREFIX_MISMATCH}' AND outcome != 'unreported'",
    labels=(
        *NAMES,
        *("severity", "problem", "reason", "cause", "place"),
        *("incident", "conversation", "outcome", "first_changed"),
    ),
    group_by=("service", "environment", "reason", "cause", "place"),
    annotations={
        "summary": "{deploy}: {finding}",
        "description": (
            "{reason} ({outcome}) in {deploy}: {full_finding}.\n{whose_code}"
            "Fix: {fix}\n"
            "This problem in the last hour: requests {requests}, incidents {incidents}, "
            "cache waste {dollars}."
        ),
        "cause": "{known_cause}",
        "first_changed": "{known_first_changed}",
        **{name: f"{{{name}}}" for name in ("detail", "fix", *_CODE, *_FIGURES, *_REQUEST)},
    },
    window=HOUR,
    every=10,
    events=True,
)

PROBLEM = Rule(
    name="Problem",
    severity="critical",
    contacts=("slack",),
    query="problems",
    condition=_LASTING,
    labels=(
        *("severity", "problem", "service", "environment", "kind", "cause", "place"),
        *("state", "stage", "wave"),
    ),
    group_by=("severity", "wave"),
    annotations={
        "summary": "{kind} in {deploy}: {finding}",
        "description": (
            "Problem {problem} is {state}. {example}\n{whose_code}"
            "Fix: {fix}\n"
            "In the last day: requests {requests} ({rejected} got a 400), conversations "
            "{conversations}, tenants {tenants}, cache waste {dollars}. By version: {versions}."
        ),
        **{name: f"{{{name}}}" for name in ("detail", "fix", *_CODE, *_FIGURES, *_REQUEST)},
        **{name: f"{{{name}}}" for name in ("version", "incident", "tenant", "conversation")},
    },
    window=DAY,
    every=30,
)

CRITICAL_PROBLEM = replace(
    PROBLEM,
    name="CriticalProblem",
    contacts=("pagerduty",),
    condition=f"{_LASTING} AND severity = 'critical'",
)

RULES_FAILING = Rule(
    name="RulesFailing",
    severity="warning",
    contacts=EVERYONE,
    query="rules_failing",
    labels=("rule",),
    annotations={
        "summary": "prefixwatch cannot run the alert rule {rule}",
        "description": "It will not alert until it can. {error}",
    },
    window=MINUTE,
    pending=2 * MINUTE,
)

CONTACT_FAILING = Rule(
    name="ContactFailing",
    severity="warning",
    contacts=EVERYONE,
    query="contact_failing",
    labels=("contact",),
    annotations={
        "summary": "prefixwatch cannot notify {contact}: {error}",
        "description": "What it is owed is kept, and sent when it takes notifications again.",
    },
    window=5 * MINUTE,
)

PROCESSING_FAILING = Rule(
    name="ProcessingFailing",
    severity="warning",
    contacts=EVERYONE,
    query="processing_failing",
    labels=("task",),
    annotations={
        "summary": "prefixwatch fails at {task}",
        "description": "Mismatches may not alert until that is put right. {error}",
    },
    window=MINUTE,
    pending=20,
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
        contacts=("webhook",),
        query="thinking_stripped",
        labels=("service", "environment", "version", "problem"),
        group_by=("service", "environment"),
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
        contacts=("webhook",),
        query="unattributed",
        labels=("service", "environment", "cause"),
        group_by=("service", "environment", "cause"),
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
        labels=("service", "environment"),
        group_by=("service", "environment"),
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
        labels=("service", "environment", "version"),
        group_by=("service", "environment", "version"),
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
        contacts=EVERYONE,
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
    Rule(
        name="DiskLow",
        severity="warning",
        query="disk_low",
        labels=("part",),
        annotations={
            "summary": "prefixwatch's disk has only {free} left",
            "description": "When it is full, spans are refused and mismatches cannot alert.",
        },
        window=2 * MINUTE,
    ),
    Rule(
        name="DataDamaged",
        severity="warning",
        query="data_damaged",
        labels=("part",),
        annotations={
            "summary": "prefixwatch has set aside stored data that it cannot read (parts: {parts})",
            "description": "The rest is analysed as usual. Totals may be too low.",
        },
        window=2 * MINUTE,
    ),
    PROBLEM,
    CRITICAL_PROBLEM,
    CONTACT_FAILING,
    PROCESSING_FAILING,
    RULES_FAILING,
)


def rules_for(contact: str) -> tuple[Rule, ...]:
    """A webhook is a program, and gets every incident. People get problems instead."""
    return tuple(rule for rule in RULES if contact in rule.contacts)
