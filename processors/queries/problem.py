"""One problem in full: whom it hits, which conversations are stuck, and when it happened."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from msgspec.structs import asdict

from prefixwatch.core.dimensions import CONVERSATION_NAME
from prefixwatch.processors.queries.latent import latent_shares
from prefixwatch.processors.queries.problem_model import (
    Point,
    ProblemDetail,
    Stuck,
    TenantFigures,
)
from prefixwatch.processors.queries.problems import Row, among, complete, problem_key, problem_rows
from prefixwatch.processors.queries.scope import Scope, microseconds
from prefixwatch.processors.store.database import Database, integers

LISTED = 20
MOST_POINTS = 100
MOST_STUCK = 5000
"""Only this many of the latest refused conversations are looked up for a later answer."""
_STEPS = (60, 300, 900, 3600, 3 * 3600, 12 * 3600, 86400, 7 * 86400)


def describe_problem(
    database: Database, problem: str, scope: Scope | None = None
) -> ProblemDetail | None:
    """None if it has no failure within the range and filters. `problem` is a whole id."""
    scope, keys = scope or Scope(), [problem_key(problem)]
    where = f"{scope.where} AND {among(keys)}"
    with ThreadPoolExecutor(3) as beside:
        tenants = beside.submit(_tenants, database, scope, where)
        stuck = beside.submit(_stuck, database, scope, where)
        if not (rows := problem_rows(database, scope, keys)):
            return None
        drawing = beside.submit(_timeline, database, scope, where, rows[0])
        latent_shares(database, scope, rows)
        if not (found := complete(database, scope, rows)):
            return None
    timeline, step = drawing.result()
    return ProblemDetail(
        **asdict(found[0]),
        by_tenant=tenants.result(),
        stuck=stuck.result()[0],
        stuck_conversations=stuck.result()[1],
        timeline=timeline,
        step_seconds=step,
        since=scope.since,
        until=scope.until,
        filters=dict(scope.filters),
    )


def _tenants(database: Database, scope: Scope, where: str) -> list[TenantFigures]:
    rows = database.tuples(
        f"""
        SELECT tenant, uniqExact(key) AS failed, countIf(outcome = 'rejected') AS refused,
            uniqExact(conversation_hash),
            if(countIf(wasted_usd IS NULL) > 0 AND ifNull(sum(wasted_usd), 0) = 0,
                NULL, sum(wasted_usd))
        FROM failures WHERE {where} AND tenant != ''
        GROUP BY tenant ORDER BY refused DESC, failed DESC, tenant LIMIT {LISTED}
        """,
        **scope.filters,
    )
    return [TenantFigures(*row) for row in rows]


def _stuck(database: Database, scope: Scope, where: str) -> tuple[list[Stuck], int]:
    """The latest few, and how many there are."""
    refused = database.tuples(
        f"""
        SELECT conversation, argMax(tenant, time), argMax(incident, time), argMax(version, time),
            count(), max(time) AS latest, argMax(conversation_key, time), count() OVER ()
        FROM failures WHERE {where} AND outcome = 'rejected'
        GROUP BY conversation ORDER BY latest DESC LIMIT {MOST_STUCK}
        """,
        **scope.filters,
    )
    if not refused:
        return [], 0
    # The longest that a retry or a recovery is looked for is a day, which keeps the lookup small.
    days = {int(row[5].timestamp()) // 86400 + later for row in refused for later in (0, 1)}
    answers = database.tuples(f"""
        SELECT {CONVERSATION_NAME} AS name,
            intDiv(max(time_ns), 1000)
        FROM exchanges
        WHERE conversation IN {integers(row[6] for row in refused)}
            AND toUInt16(toDate(time)) IN {integers(days)}
            AND status = 200 AND operation = 'generate'
        GROUP BY name
    """)
    answered = {row[0]: row[1] for row in answers}
    stuck = [Stuck(*row[:6]) for row in refused if answered.get(row[0], 0) <= microseconds(row[5])]
    return stuck[:LISTED], len(stuck) + refused[0][7] - len(refused)


def _timeline(
    database: Database, scope: Scope, where: str, problem: Row
) -> tuple[list[Point], int]:
    """With the step in seconds. It runs up to now, so that a fix shows."""
    end = int(max(datetime.now(UTC), problem["last_seen"]).timestamp())
    end = min(end, int(scope.until.timestamp() - 1e-6)) if scope.until else end
    start = max(int((scope.since or problem["first_seen"]).timestamp()), 0)
    step = next(
        (step for step in _STEPS if (end - start) / step < MOST_POINTS),
        (end - start) // MOST_POINTS + 1,
    )
    rows = database.tuples(
        f"""
        SELECT intDiv(toUInt32(time), {step}) AS slot, uniqExactIf(key, own),
            uniqExactIf(key, NOT own)
        FROM failures WHERE {where} GROUP BY slot
        """,
        **scope.filters,
    )
    counts = {slot: (own, inherited) for slot, own, inherited in rows}
    points = [
        Point(datetime.fromtimestamp(slot * step, UTC), *counts.get(slot, (0, 0)))
        for slot in range(start // step, end // step + 1)
    ]
    return points, step
