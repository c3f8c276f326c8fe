"""One quick query that tells the rules about findings whether they may have a new alert.

Most findings are further failures of a known incident. They notify nobody, so they are no reason
to run a rule's own query, which costs ten times as much.
"""

from collections.abc import Mapping

from prefixwatch.alerts.rule import RECENTLY_FOUND
from prefixwatch.alerts.rules import RULES

Marks = Mapping[str, int]
"""For each group of a rule, a number that changes when the group may have a new alert."""

ABOUT_FINDINGS = {
    rule: f"type = 'mismatch' AND {rule.condition}"
    if rule.query == "mismatches"
    else "type = 'warning' AND kind = 'thinking_stripped'"
    for rule in RULES
    if rule.query in ("mismatches", "thinking_stripped")
}
"""The findings that each of these rules is about."""

_GROUP = ", ".join(sorted({name for rule in ABOUT_FINDINGS for name in rule.group_by}))
_SUMS = (f"sumDistinctIf(alert, {about}) AS {rule.name}" for rule, about in ABOUT_FINDINGS.items())

MARKS_WINDOW = max(rule.window for rule in ABOUT_FINDINGS)
# An alert needs both a finding and its opening, and either can become visible before the other.
MARKS_SQL = f"""
    SELECT {_GROUP}, {", ".join(_SUMS)} FROM (
        SELECT {_GROUP}, outcome, type, kind, cityHash64(incident, problem_key, version) AS alert
        FROM findings WHERE type != 'cache_miss' AND {RECENTLY_FOUND}
        UNION ALL
        SELECT {_GROUP}, outcome, 'mismatch', '', cityHash64(id, edit)
        FROM openings WHERE ingested >= $__fromTime_ms
    )
    GROUP BY ALL
"""
