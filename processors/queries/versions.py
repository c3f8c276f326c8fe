"""A problem's failures in each deploy, beside that deploy's traffic."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from prefixwatch.core.dimensions import COARSE, NAMES
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS
from prefixwatch.processors.queries.problem_model import VersionFigures
from prefixwatch.processors.queries.scope import Scope
from prefixwatch.processors.store.database import Database

CLEAN_VERSIONS = 5
"""How many of the newest deploys are listed even though they had no failure."""


def version_figures(
    database: Database, scope: Scope, problems: Sequence[Mapping[str, Any]]
) -> list[list[VersionFigures]]:
    """For each row of `problem_rows`, oldest deploy first."""
    traffic = _traffic(database, scope, sorted({row["service"] for row in problems}))
    return [_figures(row, traffic[row["service"], row["environment"]]) for row in problems]


def _figures(problem: Mapping[str, Any], traffic: Mapping[str, int]) -> list[VersionFigures]:
    failing: dict[str, VersionFigures] = {}
    for version, own, outcome, count in sorted(problem["by_version"]):
        figures = failing.setdefault(version, VersionFigures(version, 0))
        (figures.own if own else figures.inherited)[outcome] = count
        figures.requests += count
    # Sums are made a moment after findings, so a failing version may have no traffic yet.
    order = [*traffic, *(version for version in failing if version not in traffic)]
    order = order[min(map(order.index, failing)) :]
    listed = []
    for version in order:
        if version in failing or version in order[-CLEAN_VERSIONS:]:
            figures = failing.get(version) or VersionFigures(version, 0)
            figures.requests = max(figures.requests, traffic.get(version, 0))
            listed.append(figures)
    return listed


def _traffic(
    database: Database, scope: Scope, services: list[str]
) -> dict[tuple[str, str], dict[str, int]]:
    """Requests by service and environment, and then by version in the order of deploys."""
    fine = scope.filters.keys() & (set(NAMES) - set(COARSE))
    rows = database.tuples(
        f"""
        SELECT service, environment, version, total FROM (
            SELECT service, environment, version, sum(requests) AS total
            FROM {"usage_by_label" if fine else "usage_rollup"}
            WHERE {scope.period(BUCKET_SECONDS)} AND {scope.matching(NAMES)}
                AND service IN {{services:Array(String)}}
            GROUP BY service, environment, version
        ) AS sums
        LEFT JOIN deploys USING (service, environment, version)
        ORDER BY deployed = 0, deployed, version
        """,
        services=services,
        **scope.filters,
    )
    traffic: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for service, environment, version, requests in rows:
        traffic[service, environment][version] = requests
    return traffic
