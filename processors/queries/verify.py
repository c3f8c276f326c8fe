"""Whether a deploy is clean: it has no failure of its own, and has had the chance to have one."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from statistics import median_low
from typing import Any, NamedTuple

from prefixwatch.core.causes import NOT_COMPARABLE, UNATTRIBUTED
from prefixwatch.core.errors import BadRequest
from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.processors.pipeline.conversations import CONVERSATION
from prefixwatch.processors.queries.novelty import new_problems
from prefixwatch.processors.queries.problem_model import (
    ANALYSIS_BEHIND,
    LATENT,
    Problem,
    Verification,
)
from prefixwatch.processors.queries.problems import (
    among,
    no_such_problem,
    problem_key,
)
from prefixwatch.processors.queries.scope import Scope
from prefixwatch.processors.store.database import Database

LEAST_CONVERSATIONS = 20
EXPECTED_FAILURES = 3
"""If this many were to be expected, seeing none is luck one time in twenty."""
LEAST_TURNS = 2
"""A first turn has no history, so it cannot fail."""
SAMPLE = 20_000
"""The old rate is taken from this many requests on each side of the last failure."""

_EDIT_KINDS = (PREFIX_MISMATCH, "thinking_stripped", LATENT)
"""Stripping thinking, or a model that does not check, hides an edit and does not end it."""


class _Bar(NamedTuple):
    """What failing conversations were like before."""

    turns: int = LEAST_TURNS
    rate: float = 1

    @property
    def needed(self) -> int:
        return max(LEAST_CONVERSATIONS, math.ceil(EXPECTED_FAILURES / self.rate - 1e-9))


class _Evidence(NamedTuple):
    requests: int
    conversations: int
    unexplained: int
    soon: int
    """`conversations`, once all that is stored has been analysed."""


def verify_problem(database: Database, problem: str, version: str) -> Verification:
    rows = database.rows(f"""
        SELECT problem_key, type, service, environment, kind, cause, place,
            max(time) AS last_seen, groupUniqArrayIf(toString(version), own) AS versions
        FROM failures WHERE {among([problem_key(problem)])} GROUP BY ALL
    """)
    if not rows:
        raise no_such_problem(problem)
    [known] = rows
    # A problem with no environment is judged in all, as the service may have named one since.
    scope = _deploy(known["service"], known["environment"] or None, version)
    edit = {name: known[name] for name in ("kind", "cause", "place")}
    failing = Scope(filters={**scope.filters, **edit, "type": known["type"]})
    unanalysed = _unanalysed(database)
    with ThreadPoolExecutor(2) as beside:
        others = beside.submit(new_problems, database, scope)
        failures = beside.submit(_failures, database, failing)
        bar = _bar(database, known, version)
        evidence = _evidence(database, scope, bar, unanalysed)
    own, inherited = failures.result()
    same = tuple(edit.values())
    new = [each for each in others.result() if (each.kind, each.cause, each.place) != same]
    verdict, reason = _verdict(scope, bar, evidence)
    if own:
        verdict, reason = "failing", f"{own:,} of its own requests failed"
    elif hidden := _hidden_as(database, scope, known):
        verdict, reason = "failing", f"this edit is still made, and now shows as {hidden}"
    elif any(map(_is_own_edit, new)):
        verdict, reason = "failing", "this edit has gone, but it has a new one of its own"
    elif verdict == "clean":
        reason += f", where {evidence.conversations * bar.rate:,.0f} would have failed before"
    found = {"problem": problem, "own": own, "inherited": inherited, "new_problems": new}
    return _result(scope, bar, evidence, verdict=verdict, reason=reason, **found)


def verify_service(
    database: Database, service: str, version: str, environment: str | None = None
) -> Verification:
    """For a canary: any problem that is new in this version fails it."""
    sql = "SELECT DISTINCT service FROM service_hours ORDER BY service"
    if (services := [row[0] for row in database.tuples(sql)]) and service not in services:
        raise BadRequest(f"No service {service!r} was seen, only {', '.join(services[:10])}.")
    scope, bar = _deploy(service, environment, version), _Bar()
    unanalysed = _unanalysed(database)
    with ThreadPoolExecutor(1) as beside:
        others = beside.submit(new_problems, database, scope)
        evidence = _evidence(database, scope, bar, unanalysed)
        mismatches = Scope(filters={**scope.filters, "type": "mismatch"})
        own_mismatches, inherited = _failures(database, mismatches)
    new = others.result()
    verdict, reason = _verdict(scope, bar, evidence)
    if new:
        verdict, reason = "failing", f"problems that are new in it: {len(new)}"
    elif own_mismatches:
        reason += f", though {own_mismatches:,} of its own requests failed as in earlier deploys"
    own = sum(sum(figures.own.values()) for each in new for figures in each.versions)
    found = {"problem": "", "own": own, "inherited": inherited, "new_problems": new}
    return _result(scope, bar, evidence, verdict=verdict, reason=reason, **found)


def _failures(database: Database, scope: Scope) -> tuple[int, int]:
    """How many requests had a failure of their own, and how many inherited one."""
    [(own, inherited)] = database.tuples(
        f"""
        SELECT uniqExactIf(key, own), uniqExactIf(key, NOT own) FROM failures WHERE {scope.where}
        """,
        **scope.filters,
    )
    return own, inherited


def _hidden_as(database: Database, scope: Scope, problem: Mapping[str, Any]) -> str:
    """The kind under which the deploy still makes the problem's edit, if any, new in it or not."""
    if problem["kind"] not in _EDIT_KINDS or problem["cause"] in UNATTRIBUTED:
        return ""
    same = Scope(filters={**scope.filters, "cause": problem["cause"], "place": problem["place"]})
    sql = f"SELECT min(kind) FROM failures WHERE {same.where} AND own AND kind IN {_EDIT_KINDS}"
    return str(database.tuples(sql, **same.filters)[0][0])


def _is_own_edit(problem: Problem) -> bool:
    named = problem.kind in _EDIT_KINDS and problem.cause not in UNATTRIBUTED
    return named and any(figures.own for figures in problem.versions)


def _deploy(service: str, environment: str | None, version: str) -> Scope:
    where = {} if environment is None else {"environment": environment}
    return Scope(filters={"service": service, "version": version} | where)


def _verdict(scope: Scope, bar: _Bar, evidence: _Evidence) -> tuple[str, str]:
    """For a deploy in which nothing was found, with the reason."""
    requests, conversations, unexplained, soon = evidence
    seen = f"{conversations:,} conversations have reached turn {bar.turns}"
    if not requests:
        where = f" in {name}" if (name := scope.filters.get("environment")) else ""
        return "too_early", f"no request from this version has been answered{where}"
    if conversations < bar.needed <= soon:
        return "too_early", ANALYSIS_BEHIND
    if conversations < bar.needed:
        return "too_early", f"{seen}, and {bar.needed:,} are needed"
    if 2 * unexplained >= conversations * bar.rate:
        return "too_early", f"{unexplained:,} conversations could not be judged"
    return "clean", seen


def _result(scope: Scope, bar: _Bar, evidence: _Evidence, **found: Any) -> Verification:
    found |= evidence._asdict() | {name: scope.filters[name] for name in ("service", "version")}
    del found["soon"]
    return Verification(needed=bar.needed, turns=bar.turns, **found)


def _bar(database: Database, problem: Mapping[str, Any], version: str) -> _Bar:
    """How far the failing conversations had got, and what share of those that got so far failed.

    An edit of the first turns gives the failing request a new `conversation`, so a conversation
    also counts as failing if it produced a failing block. One with no good turn is such a remnant.
    Conversations that open with the same words cannot be told apart, and count as `alike`.
    """
    failures = f"""
        SELECT groupArray(key) AS keys, argMin(key, time) AS first,
            groupArrayIf(producer_key, own) AS producers
        FROM failures WHERE type = {{type:String}} AND problem_key = {problem["problem_key"]}
        GROUP BY if(incident = '', toString(key), incident)
    """
    last = f"toDateTime({int(problem['last_seen'].timestamp())})"
    requests = f"""
        SELECT {CONVERSATION} AS talk, key, time, first_turn AND succeeded AS opens FROM usage
        WHERE service = {{service:String}} AND environment = {{environment:String}}
            AND version != {{version:String}} AND version IN {{versions:Array(String)}}
    """
    rows = database.tuples(
        f"""
        SELECT turns, sum(failed), sum(alike - failed) FROM (
            SELECT greatest(countIf(opens), 1) AS alike,
                least(alike, greatest(countIf(breaking), max(failing OR blamed))) AS failed,
                if(alike = 1, minIf(time, failing), toDateTime(0)) AS broke,
                arrayCount(at -> broke = 0 OR at <= broke, groupArrayIf(time, NOT failing)) AS good,
                intDiv(good + failed, alike) AS turns
            FROM (
                SELECT DISTINCT talk, key, time, opens, failing, breaking, blamed
                FROM (
                    ({requests} AND time <= {last} ORDER BY time DESC LIMIT {SAMPLE})
                    UNION ALL ({requests} AND time > {last} ORDER BY time LIMIT {SAMPLE})
                ) AS sampled
                LEFT JOIN (
                    SELECT role.1 AS key, max(role.2 = 'failing') AS failing,
                        max(role.2 = 'breaking') AS breaking, max(role.2 = 'blamed') AS blamed
                    FROM ({failures}) ARRAY JOIN arrayConcat(
                        arrayMap(k -> (k, 'failing'), keys), [(first, 'breaking')],
                        arrayMap(k -> (k, 'blamed'), producers)
                    ) AS role
                    GROUP BY key
                ) AS roles USING (key)
            )
            GROUP BY talk HAVING good > 0
        )
        GROUP BY turns
        """,
        type=problem["type"],
        service=problem["service"],
        environment=problem["environment"],
        version=version,
        versions=problem["versions"],
    )
    if not (failing := [turns for turns, failed, _ in rows for _ in range(failed)]):
        return _Bar()
    far = max(median_low(failing), LEAST_TURNS)
    spared = sum(count for turns, _, count in rows if turns >= far)
    return _Bar(far, len(failing) / (len(failing) + spared))


def _unanalysed(database: Database) -> str:
    """A condition on `exchanges` for the requests whose findings may be yet to come.

    It is worked out before anything else is read, so that every other request has its findings.
    """
    conditions = [f"received > fromUnixTimestamp64Micro({database.now()})"]
    # An idle processor's mark stands still, but its lag says that nothing older is waiting.
    for writer, settled in database.tuples("""
        SELECT writer, argMax(greatest(toUnixTimestamp64Micro(settled_until),
            toUnixTimestamp64Micro(time) - toInt64((lag_seconds + 60) * 1e6)), time)
        FROM heartbeats GROUP BY writer HAVING NOT argMax(closed, time)
    """):
        conditions.append(f"writer = {writer} AND received > fromUnixTimestamp64Micro({settled})")
    return " OR ".join(conditions)


def _evidence(database: Database, scope: Scope, bar: _Bar, unanalysed: str) -> _Evidence:
    """It looks at the latest requests, many times more than are needed."""
    [row] = database.tuples(
        f"""
        SELECT sum(stored), sumIf(alike, answered >= alike * {bar.turns} AND NOT unknown),
            countIf(unknown), sumIf(alike, stored >= alike * {bar.turns} AND NOT unknown)
        FROM (
            SELECT greatest(uniqExactIf(key, first_turn), 1) AS alike, uniqExact(key) AS stored,
                uniqExactIf(key, key NOT IN (SELECT key FROM exchanges WHERE {unanalysed}))
                    AS answered,
                max(key IN (
                    SELECT key FROM failures WHERE {scope.matching()} AND own AND (
                        type = 'mismatch' AND cause IN {UNATTRIBUTED}
                        OR type = 'warning' AND kind = '{NOT_COMPARABLE}'
                    )
                )) AS unknown
            FROM (
                SELECT {CONVERSATION} AS talk, key, first_turn FROM usage
                WHERE {scope.matching()} AND succeeded
                    AND time >= (SELECT min(hour) FROM service_hours WHERE {scope.matching()})
                ORDER BY time DESC LIMIT {max(SAMPLE, 20 * bar.needed * bar.turns)}
            )
            GROUP BY talk
        )
        """,
        **scope.filters,
    )
    return _Evidence(*row)
