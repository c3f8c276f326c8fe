"""Whether a deploy is clean: it has no failure of its own, and has had the chance to have one."""

import math
from collections.abc import Mapping
from statistics import median_low
from typing import Any, NamedTuple, get_args

from prefixwatch.core.causes import NOT_COMPARABLE, Unattributed
from prefixwatch.processors.queries.problem_model import BadRequest, Verification
from prefixwatch.processors.queries.problems import complete, problem_key, problem_rows
from prefixwatch.processors.queries.scope import CONVERSATION, Scope
from prefixwatch.processors.store.database import Database, integers

LEAST_CONVERSATIONS = 20
EXPECTED_FAILURES = 3
"""If this many were to be expected, seeing none is luck one time in twenty."""
LEAST_TURNS = 2
"""A first turn has no history, so it cannot fail."""
SAMPLE = 30_000
"""The old rate is taken from this many requests on each side of the last failure."""
LAGGING_SECONDS = 5


class _Bar(NamedTuple):
    """What failing conversations were like before."""

    turns: int = LEAST_TURNS
    rate: float = 1

    @property
    def needed(self) -> int:
        return max(LEAST_CONVERSATIONS, math.ceil(EXPECTED_FAILURES / self.rate - 1e-9))


def verify_problem(database: Database, problem: str, version: str) -> Verification:
    rows = database.rows(f"""
        SELECT problem_key, any(service) AS service, any(environment) AS environment,
            any([kind, cause, place]) AS edit,
            max(time) AS last_seen, groupUniqArrayIf(toString(version), own) AS versions
        FROM failures WHERE problem_key = {problem_key(problem)} GROUP BY problem_key
    """)
    if not rows:
        raise BadRequest(f"No problem {problem!r}. `prefixwatch problems` lists them.")
    [known] = rows
    scope = _deploy(known["service"], known["environment"] or None, version)
    return _verify(database, scope, _bar(database, known, version), problem, tuple(known["edit"]))


def verify_service(
    database: Database, service: str, version: str, environment: str | None = None
) -> Verification:
    """For a canary: any problem that is new in this version fails it."""
    sql = "SELECT DISTINCT service FROM service_hours ORDER BY service"
    if (services := [row[0] for row in database.tuples(sql)]) and service not in services:
        raise BadRequest(f"No service {service!r} was seen, only {', '.join(services[:10])}.")
    return _verify(database, _deploy(service, environment, version), _Bar())


def _deploy(service: str, environment: str | None, version: str) -> Scope:
    where = {} if environment is None else {"environment": environment}
    return Scope(filters={"service": service, "version": version} | where)


def _verify(
    database: Database, scope: Scope, bar: _Bar, problem: str = "", edit: tuple[str, ...] = ()
) -> Verification:
    """`edit` is the problem's kind, cause and place."""
    # Traffic is counted before failures, so that no request counts as clean ahead of its findings.
    requests, conversations, unexplained = _evidence(database, scope, bar)
    rows = problem_rows(database, scope)
    new = complete(database, scope, _new_problems(database, scope, rows))
    # A problem with no environment is judged in all, as the service may have named one since.
    same = [row["id"] for row in rows if edit == (row["kind"], row["cause"], row["place"])]
    judged = set(same) if problem else {each.id for each in new}
    counts = [count for row in rows if row["id"] in judged for count in row["by_version"]]
    own = sum(failed for _, is_own, _, failed in counts if is_own)
    result = Verification(
        verdict="too_early",
        reason="",
        problem=problem,
        service=scope.filters["service"],
        version=scope.filters["version"],
        requests=requests,
        own=own,
        inherited=sum(count[3] for count in counts) - own,
        conversations=conversations,
        needed=bar.needed,
        turns=bar.turns,
        unexplained=unexplained,
        new_problems=[each for each in new if not (problem and each.id in judged)],
    )
    seen = f"{conversations:,} conversations have reached turn {bar.turns}"
    if problem and own:
        result.verdict, result.reason = "failing", f"{own:,} of its own requests failed"
    elif not problem and new:
        result.verdict, result.reason = "failing", f"problems that are new in it: {len(new)}"
    elif not requests:
        place = scope.filters.get("environment")
        result.reason = "no request from this version has been seen" + f" in {place}" * bool(place)
    elif conversations < bar.needed:
        result.reason = f"{seen}, and {bar.needed:,} are needed"
    elif 2 * unexplained >= conversations * bar.rate:
        result.reason = f"{unexplained:,} conversations could not be judged, and may hide a failure"
    elif _lagging(database):
        result.reason = "the analysis is behind"
    else:
        expected = f", where {conversations * bar.rate:,.0f} would have failed before"
        result.verdict, result.reason = "clean", seen + expected * bool(problem)
    return result


def _bar(database: Database, problem: Mapping[str, Any], version: str) -> _Bar:
    """How far the failing conversations had got, and what share of those that got so far failed.

    An edit of the first turns gives the failing request a new `conversation`, so a conversation
    also counts as failing if it produced a failing block. One with no good turn is such a remnant.
    Conversations that open with the same words cannot be told apart, and count as `alike`.
    """
    failures = f"FROM failures WHERE problem_key = {problem['problem_key']}"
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
                SELECT DISTINCT talk, key, time, opens, key IN (SELECT key {failures}) AS failing,
                    key IN (SELECT argMin(key, time) {failures}
                        GROUP BY if(incident = '', toString(key), incident)) AS breaking,
                    key IN (SELECT producer_key {failures} AND own) AS blamed
                FROM (
                    ({requests} AND time <= {last} ORDER BY time DESC LIMIT {SAMPLE})
                    UNION ALL ({requests} AND time > {last} ORDER BY time LIMIT {SAMPLE})
                )
            )
            GROUP BY talk HAVING good > 0
        )
        GROUP BY turns
        """,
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


def _evidence(database: Database, scope: Scope, bar: _Bar) -> tuple[int, int, int]:
    """Requests, conversations that got far enough, and conversations that prove nothing."""
    [(requests, conversations, unexplained)] = database.tuples(
        f"""
        SELECT (SELECT sum(requests) FROM usage_rollup WHERE {scope.matching()}),
            sumIf(alike, answered >= alike * {bar.turns} AND NOT unknown), countIf(unknown)
        FROM (
            SELECT greatest(uniqExactIf(key, first_turn AND succeeded), 1) AS alike,
                uniqExactIf(key, succeeded) AS answered, max(key IN (
                SELECT key FROM failures WHERE {scope.matching()} AND own AND (
                    type = 'mismatch' AND cause IN {get_args(Unattributed)}
                    OR kind = '{NOT_COMPARABLE}'
                )
            )) AS unknown
            FROM (
                SELECT {CONVERSATION} AS talk, key, succeeded, first_turn FROM usage
                WHERE {scope.matching()} AND time <= (
                    SELECT max(last_success) FROM service_hours WHERE {scope.matching()}
                )
                ORDER BY time DESC LIMIT {max(SAMPLE, 20 * bar.needed * bar.turns)}
            )
            GROUP BY talk
        )
        """,
        **scope.filters,
    )
    return requests, conversations, unexplained


def _new_problems(
    database: Database, scope: Scope, rows: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Those that no earlier deploy has had since they were last resolved."""
    if not (live := [row for row in rows if row["state"] != "resolved"]):
        return []
    closed = [
        int(row["resolved_at"].timestamp() * 1e6) if row["resolved_at"] else 0 for row in live
    ]
    keys = [row["problem_key"] for row in live]
    old = database.tuples(
        f"""
        WITH (SELECT min(deployed) FROM deploys WHERE {scope.matching()}) AS released
        SELECT DISTINCT problem_key FROM (
            SELECT problem_key, service, environment, version, own, min(time) AS began
            FROM failures
            WHERE problem_key IN {integers(keys)} AND version != {{version:String}}
                AND toUnixTimestamp64Micro(time) > {closed}[indexOf({keys}, problem_key)]
            GROUP BY ALL
        ) AS others
        LEFT JOIN deploys USING (service, environment, version)
        WHERE began < released OR own AND deployed < released
        """,
        **scope.filters,
    )
    return [row for row in live if (row["problem_key"],) not in map(tuple, old)]


def _lagging(database: Database) -> bool:
    [(lag,)] = database.tuples("""
        SELECT max(lag) FROM (
            SELECT argMax(lag_seconds, time) AS lag FROM pipeline_health
            WHERE time > now() - 30 GROUP BY processor
        )
    """)
    return bool(lag > LAGGING_SECONDS)
