"""Two deploys side by side: what a request costs in each, and how many failed."""

from prefixwatch.core.errors import BadRequest
from prefixwatch.processors.prices.totals import dollars, share
from prefixwatch.processors.reports.model import Comparison, Measures, PerRequest
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.spend import by_deploy
from prefixwatch.processors.store.database import Database


def comparison(database: Database, query: Query) -> list[Comparison]:
    """For each service that ran both versions."""
    if not query.compare:
        return []
    failures = _failures(database, query)
    deploys = {
        deploy: _per_request(deploy[1], sums, *failures.get(deploy, (0, 0)))
        for deploy, sums in by_deploy(database, query).items()
    }
    before, after = query.compare
    found = [
        Comparison(service=service, before=deploy, after=deploys[service, after])
        for (service, version), deploy in deploys.items()
        if version == before and (service, after) in deploys
    ]
    if not found:
        seen = {version for _, version in deploys}
        absent = next((version for version in query.compare if version not in seen), None)
        what = "service ran both versions" if absent is None else f"request has version {absent!r}"
        raise BadRequest(f"No {what} in this range. `--by service,version` lists the deploys.")
    return found


def _failures(database: Database, query: Query) -> dict[tuple[str, str], tuple[int, int]]:
    """Own and inherited, by service and version. A request with both kinds counts as own."""
    rows = database.tuples(
        f"""
        SELECT service, version, uniqExactIf(key, own) AS owned, uniqExact(key) - owned
        FROM failures WHERE type = 'mismatch' AND {query.where} GROUP BY service, version
        """,
        **query.parameters,
    )
    return {(service, version): (own, inherited) for service, version, own, inherited in rows}


def _per_request(version: str, sums: Measures, own: int, inherited: int) -> PerRequest:
    priced = sums.requests - sums.unpriced_requests
    waste_is_known = priced and sums.known.wasted_usd is not None
    return PerRequest(
        version=version,
        requests=sums.requests,
        cost_usd=dollars(sums.cost_usd / priced) if priced else None,
        wasted_usd=dollars(sums.wasted_usd / priced) if waste_is_known else None,
        cache_misses=share(sums.cache_misses, sums.requests),
        prompt_tokens=share(sums.prompt_tokens, sums.requests),
        cache_hit_rate=sums.cache_hit_rate,
        reachable_hit_rate=sums.reachable_hit_rate,
        avoidable_usd=dollars(sums.avoidable_usd / priced) if waste_is_known else None,
        own_failures=own,
        inherited_failures=inherited,
    )
