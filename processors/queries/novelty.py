"""Which of a deploy's problems are new in it, and which it only shares with the deploys before."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from prefixwatch.processors.queries.problem_model import Problem
from prefixwatch.processors.queries.problems import complete, problem_rows, problem_states
from prefixwatch.processors.queries.scope import Scope, microseconds
from prefixwatch.processors.store.database import Database

_STATE = "problem_key, environment, state, resolved_at, resolved_in"
_PLACE = ("service", "environment")


class _Deploy(NamedTuple):
    """Times in this module are in microseconds, and 0 where unknown."""

    began: int = 0
    last_served: int = 0


class _Failures(NamedTuple):
    """Of one problem in one deploy."""

    version: str
    own: bool
    latest: int
    latest_before: int
    """Before the deploy in question was released."""


class _Release(NamedTuple):
    version: str
    time: int
    deploys: Mapping[str, _Deploy]
    """All those of its service and environment, by version."""


def new_problems(database: Database, scope: Scope) -> list[Problem]:
    """Those for which no earlier deploy is an excuse. `scope` names a service and a version."""
    version = scope.filters["version"]
    deploys: dict[str, dict[str, _Deploy]] = defaultdict(dict)
    for environment, name, *times in database.tuples(
        f"""
        SELECT environment, version, toUnixTimestamp64Micro(deployed),
            toInt64(last_served) * 1000000
        FROM deploys WHERE {scope.matching(_PLACE)}
        """,
        **scope.filters,
    ):
        deploys[environment][name] = _Deploy(*times)
    # A deploy can have findings before the sums have noted it. It is then the newest.
    released: dict[str, int] = defaultdict(database.now)
    released |= {name: each[version].began for name, each in deploys.items() if version in each}
    failures = _failures(database, scope, released)
    states = problem_states(database, failures, _STATE) if failures else {}
    new = [
        key
        for key, state in states.items()
        if not _is_excused(
            failures[key],
            state,
            _Release(version, released[state["environment"]], deploys[state["environment"]]),
        )
    ]
    return complete(database, scope, problem_rows(database, scope, new)) if new else []


def _failures(
    database: Database, scope: Scope, released: Mapping[str, int]
) -> dict[int, list[_Failures]]:
    """In every deploy, of each problem that this one has. `released` is by environment."""
    times = [database.now(), *released.values()]
    its_release = f"{times}[1 + indexOf({{environments:Array(String)}}, environment)]"
    rows = database.tuples(
        f"""
        SELECT problem_key, groupArray((version, own, latest, latest_before)) FROM (
            SELECT problem_key, version, own, max(toUnixTimestamp64Micro(time) AS at) AS latest,
                maxIf(at, at < {its_release}) AS latest_before
            FROM failures WHERE {scope.matching(_PLACE)} GROUP BY problem_key, version, own
        )
        GROUP BY problem_key HAVING max(version = {{version:String}})
        """,
        environments=list(released),
        **scope.filters,
    )
    return {key: list(map(_Failures._make, groups)) for key, groups in rows}


def _is_excused(failures: list[_Failures], state: Mapping[str, Any], release: _Release) -> bool:
    """Whether an earlier deploy had the problem too, and not only before it came back."""
    others = [each for each in failures if each.version != release.version]
    if any(each.own for each in failures if each.version == release.version):
        # An inherited failure comes of a rollout, so it cannot excuse a deploy's own.
        oldest = _oldest_excuse(state, release)
        others = [
            each
            for each in others
            if each.own
            and _began(each, release) >= oldest
            and not _was_rolled_back(each.version, release, each.latest)
        ]
    came_back = state["resolved_at"] and state["state"] != "resolved"
    since = microseconds(state["resolved_at"]) if came_back else 0
    return any(
        (each.latest if each.own and _began(each, release) < release.time else each.latest_before)
        > since
        for each in others
    )


def _oldest_excuse(state: Mapping[str, Any], release: _Release) -> int:
    """Deploys that began before this time excuse nothing."""
    if fixed_in := state["resolved_in"]:
        if fixed_in == release.version:
            return release.time
        if 0 < (fixed := release.deploys.get(fixed_in, _Deploy()).began) <= release.time:
            return fixed
    # A problem keeps only its last resolution, which may have replaced one that this deploy undid.
    if state["resolved_at"] and (fixed_in or microseconds(state["resolved_at"]) > release.time):
        kept = (name for name in release.deploys if not _was_rolled_back(name, release))
        starts = (release.deploys[name].began for name in kept)
        return max((start for start in starts if start < release.time), default=0)
    return 0


def _began(failures: _Failures, release: _Release) -> int:
    return release.deploys.get(failures.version, _Deploy()).began


def _was_rolled_back(version: str, release: _Release, last_failed: int = 0) -> bool:
    """Whether that deploy had ended before the release, and an older one had outlived it."""
    began, last_served = release.deploys.get(version, _Deploy())
    ended = max(last_served, last_failed)
    # A job that names no version may run beside every deploy.
    return ended < release.time and any(
        name and other.began < began and other.last_served > ended
        for name, other in release.deploys.items()
    )
