"""A problem's failures as the page lists and draws them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from prefixwatch.processors.queries.problem_model import Problem
from prefixwatch.processors.queries.problems import among, problem_key
from prefixwatch.processors.queries.scope import Scope
from prefixwatch.processors.store.database import Database

SLOTS = 24


def failure_trends(
    database: Database, problems: Sequence[Problem], scope: Scope
) -> dict[str, list[int]]:
    """For each problem, its failures in each of SLOTS equal parts of the range."""
    trends = {problem.id: [0] * SLOTS for problem in problems}
    if not trends:
        return {}
    start = int((scope.since or min(problem.first_seen for problem in problems)).timestamp())
    seconds = max(int((scope.until or datetime.now(UTC)).timestamp()) - start, 1)
    keys = {problem_key(problem): problem for problem in trends}
    for key, slot, count in database.tuples(
        f"""
        SELECT problem_key,
            least(greatest(intDiv((toInt64(time) - {start}) * {SLOTS}, {seconds}), 0), {SLOTS - 1})
                AS slot,
            count()
        FROM failures WHERE {scope.where} AND {among(keys)}
        GROUP BY problem_key, slot
        """,
        **scope.filters,
    ):
        trends[keys[key]][slot] = count
    return trends


def latest_failures(
    database: Database, problem: str, scope: Scope, limit: int, offset: int
) -> list[dict[str, Any]]:
    return database.rows(
        f"""
        SELECT time, request_id, trace_id, incident, conversation, tenant, version, own, outcome,
            wasted_usd
        FROM failures WHERE {scope.where} AND {among([problem_key(problem)])}
        ORDER BY time DESC, key DESC LIMIT 1 BY key LIMIT {limit} OFFSET {offset}
        """,
        **scope.filters,
    )
