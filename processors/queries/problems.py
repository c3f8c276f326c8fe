"""Lists problems. Figures are of the range and filters asked for, and states are of all time."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self, get_args

import msgspec

from prefixwatch.core.errors import BadRequest
from prefixwatch.core.parameters import number
from prefixwatch.processors.queries.latent import latent_shares
from prefixwatch.processors.queries.problem_model import (
    Problem,
    ProblemList,
    Severity,
    State,
)
from prefixwatch.processors.queries.scope import Scope
from prefixwatch.processors.queries.versions import version_figures
from prefixwatch.processors.store.database import Database, integers

PAGE, MAX_PAGE = 50, 1000
FEW = 1000
"""Up to this many problems of a service are named in a query, to spare it all the others."""
STATES: tuple[State, ...] = get_args(State)

Row = dict[str, Any]

SORTS: dict[str, Callable[[Row], Any]] = {
    "priority": lambda row: (
        max(STATES.index(row["state"]), STATES.index("open")),
        get_args(Severity).index(row["severity"]),
        STATES.index(row["state"]),
        -row["rejected"],
        -(row["wasted_usd"] or 0),
        -row["requests"],
    ),
    "last_seen": lambda row: -row["last_seen"].timestamp(),
    "first_seen": lambda row: -row["first_seen"].timestamp(),
    "requests": lambda row: -row["requests"],
    "incidents": lambda row: -row["incidents"],
    "wasted_usd": lambda row: -(row["wasted_usd"] or 0),
}


@dataclass(frozen=True)
class ProblemQuery:
    scope: Scope = field(default_factory=Scope)
    states: tuple[str, ...] = STATES
    sort: str = "priority"
    limit: int = PAGE
    after: int = 0

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> Self:
        """From the parameters of /api/problems. Raises BadRequest."""
        scope = Scope.parse(given, "state", "sort", "limit", "after")
        wanted = given.get("state", "all")
        states = STATES if wanted == "all" else tuple(wanted.split(","))
        if not set(states) <= set(STATES):
            raise BadRequest(f"state should be all, or some of {','.join(STATES)}.")
        if (sort := given.get("sort", "priority")) not in SORTS:
            raise BadRequest(f"Cannot sort by {sort!r}. Use {', '.join(SORTS)}.")
        limit = number(given, "limit", PAGE, range(1, MAX_PAGE + 1))
        return cls(scope, states, sort, limit, number(given, "after", 0, range(10**9)))


def list_problems(database: Database, query: ProblemQuery) -> ProblemList:
    """Those that had a failure within the range and filters."""
    scope, end = query.scope, query.after + query.limit
    everything = problem_rows(database, scope)
    counts = Counter(row["state"] for row in everything)
    rows = [row for row in everything if row["state"] in query.states]
    rows.sort(key=lambda row: (SORTS[query.sort](row), row["id"]))
    latent = latent_shares(database, scope, rows)
    priced = [row["wasted_usd"] for row in rows if row["wasted_usd"] is not None]
    return ProblemList(
        problems=complete(database, scope, rows[query.after : end]),
        next=str(end) if end < len(rows) else None,
        total=len(rows),
        states={state: counts[state] for state in STATES},
        wasted_usd=sum(priced) if priced or not rows else None,
        unpriced_requests=sum(row["unpriced_requests"] for row in rows),
        latent=latent,
        since=scope.since,
        until=scope.until,
        filters=dict(scope.filters),
        sort=query.sort,
    )


def find_problems(database: Database, text: str) -> list[str]:
    """A few of the problems whose id begins like this."""
    if not (found := re.fullmatch("p([0-9a-f]{1,12})", text.lower())):
        return []
    low, high = (int(found[1].ljust(12, digit), 16) for digit in "0f")
    rows = database.tuples(f"""
        SELECT DISTINCT problem FROM failures WHERE problem_key BETWEEN {low} AND {high}
        LIMIT {1 if low == high else 5}
    """)
    return sorted(problem for (problem,) in rows)


def problem_key(problem: str) -> int:
    """The number that a whole id stands for, or -1 if the text is no id."""
    return int(problem[1:], 16) if re.fullmatch("p[0-9a-f]{12}", problem) else -1


def among(keys: Collection[int], implied: Sequence[str] = ("type",)) -> str:
    """A condition on `failures` or `problems` for the problems with these keys.

    No table is sorted by key. So it also names the columns `implied`, which a key decides and which
    tables are sorted by. Looking them up is quick, since it need not merge a finding's revisions.
    """
    wanted = f"problem_key IN {integers(keys)}"
    if len(keys) > FEW:  # Repeating so many could make the query too long.
        return wanted
    hints = (f"{name} IN (SELECT {name} FROM findings WHERE {wanted})" for name in implied)
    return " AND ".join([wanted, *hints])


def problem_states(
    database: Database, keys: Collection[int] | None, columns: str = "*, problem AS id"
) -> dict[int, Row]:
    """Rows of the view `problems` by key. None asks for all. Fewer columns take less time."""
    only = "true" if keys is None else among(keys, ("type", "service"))
    rows = database.rows(f"SELECT {columns} FROM problems WHERE {only}")
    return {row["problem_key"]: row for row in rows}


def problem_state(database: Database, problem: str) -> Row:
    """Its row in the view `problems`. Raises BadRequest if there is none."""
    for row in problem_states(database, [problem_key(problem)]).values():
        return row
    raise no_such_problem(problem)


def no_such_problem(name: str) -> BadRequest:
    return BadRequest(f"No problem {name!r}. `prefixwatch problems` lists them.")


def problem_rows(database: Database, scope: Scope, keys: Sequence[int] | None = None) -> list[Row]:
    """The state and figures of each problem, or of those with these keys."""
    if keys is None and "service" in scope.filters:
        sql = f"SELECT DISTINCT problem_key FROM failures WHERE {scope.where} LIMIT {FEW + 1}"
        if not (found := [key for (key,) in database.tuples(sql, **scope.filters)]):
            return []
        keys = found if len(found) <= FEW else None
    with ThreadPoolExecutor(1) as beside:
        reading = beside.submit(problem_states, database, keys)
        figures, known = _figures(database, scope, keys), reading.result()
    # Findings may have come or gone between the two queries.
    if late := [row["problem_key"] for row in figures if row["problem_key"] not in known]:
        known |= problem_states(database, late)
    return [known[row["problem_key"]] | row for row in figures if row["problem_key"] in known]


def _figures(database: Database, scope: Scope, keys: Sequence[int] | None) -> list[Row]:
    """For each problem that failed within the range and filters. None asks for all.

    Dollars are rounded, or the order of a sum would reorder equal problems from page to page.
    """
    only = "true" if keys is None else among(keys)
    return database.rows(
        f"""
        SELECT problem_key, sum(failed) AS requests, sumIf(failed, result = 'rejected') AS rejected,
            uniqExactMerge(incident_set) AS incidents,
            uniqExactMerge(conversation_set) AS conversations,
            uniqExactMerge(tenant_set) AS tenants,
            sum(unpriced) AS unpriced_requests,
            if(unpriced_requests > 0 AND ifNull(sum(usd), 0) = 0, NULL, round(sum(usd), 9))
                AS wasted_usd,
            groupArray((deploy, own, result, failed)) AS by_version,
            argMax(latest, (own, result = 'rejected', latest)) AS example
        FROM (
            SELECT problem_key, version AS deploy, own, outcome AS result, uniqExact(key) AS failed,
                uniqExactStateIf(cityHash64(incident), incident != '') AS incident_set,
                uniqExactState(conversation_hash) AS conversation_set,
                uniqExactStateIf(cityHash64(tenant), tenant != '') AS tenant_set,
                countIf(wasted_usd IS NULL) AS unpriced, sum(wasted_usd) AS usd,
                (toUnixTimestamp64Micro(max(time)), argMax(key, time)) AS latest
            FROM failures WHERE {scope.where} AND {only}
            GROUP BY problem_key, version, own, outcome
        )
        GROUP BY problem_key
        """,
        **scope.filters,
    )


def complete(database: Database, scope: Scope, rows: Sequence[Row]) -> list[Problem]:
    """Adds what is read only for the problems that are shown."""
    if not rows:
        return []
    with ThreadPoolExecutor(1) as beside:
        reading = beside.submit(_examples, database, rows)
        versions, examples = version_figures(database, scope, rows), reading.result()
    problems = []
    for row, its_versions in zip(rows, versions, strict=True):
        if example := examples.get(row["problem_key"]):
            fix = row["rollout_advice"] + example["fix"]
            fields = example | row | {"example": example, "versions": its_versions, "fix": fix}
            problems.append(msgspec.convert(fields, Problem))
    return problems


def _examples(database: Database, rows: Iterable[Row]) -> dict[int, Row]:
    wanted = {(row["problem_key"], row["example"][1]): row["example"][0] for row in rows}
    times = ", ".join(f"fromUnixTimestamp64Micro({time})" for time in set(wanted.values()))
    found = database.rows(f"""
        SELECT problem_key, key, time, version, model, outcome, own, request_id, trace_id, incident,
            tenant, conversation, first_changed, detail, fix, for_now,
            call_site, producer_call_site, framework, made_by
        FROM failures WHERE time IN ({times}) AND key IN {integers(key for _, key in wanted)}
    """)
    return {row["problem_key"]: row for row in found if (row["problem_key"], row["key"]) in wanted}
