"""Puts a report together."""

from concurrent.futures import ThreadPoolExecutor

from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS
from prefixwatch.processors.reports import spend, waste
from prefixwatch.processors.reports.deploys import deploys
from prefixwatch.processors.reports.model import Report
from prefixwatch.processors.reports.opportunities import opportunities
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.sample import sample
from prefixwatch.processors.reports.ttl import ttl_advice
from prefixwatch.processors.store.database import Database

_STEPS = (BUCKET_SECONDS, 3600, 86400)
_MOST_PERIODS = 100


def build_report(database: Database, query: Query) -> Report:
    """Blocks. Raises BadQuery, and DATABASE_ERRORS."""
    with ThreadPoolExecutor(3) as pool:
        comparison = pool.submit(spend.comparison, database, query)
        groups = pool.submit(spend.groups, database, query)
        causes = pool.submit(waste.causes, database, query)
        fixes = pool.submit(waste.fixes, database, query)

        sums = deploys(database, query)
        times = [time for deploy in sums.values() for time in (deploy.first, deploy.last)]
        seconds = max(times, default=0) - min(times, default=0)
        step = next((step for step in _STEPS if seconds < step * _MOST_PERIODS), _STEPS[-1])
        timeline = pool.submit(spend.timeline, database, query, step)
        samples, sampled_share = sample(database, query, sum(d.requests for d in sums.values()))

    return Report(
        totals=spend.totals(timeline.result()),
        since=query.since,
        until=query.until,
        filters=query.filters,
        by=list(query.by),
        groups=groups.result()[: query.limit],
        truncated=len(groups.result()) > query.limit,
        step_seconds=step,
        timeline=timeline.result(),
        causes=causes.result(),
        fixes=fixes.result(),
        opportunities=opportunities(sums, samples),
        ttl=ttl_advice(sums, samples),
        sampled_share=sampled_share,
        comparison=comparison.result(),
        unpriced_models=sorted({key[2] for key, deploy in sums.items() if deploy.unpriced}),
    )
