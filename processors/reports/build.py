"""Puts a report together."""

from concurrent.futures import ThreadPoolExecutor

from prefixwatch.processors.analysis.cache import savings
from prefixwatch.processors.analysis.cache.cells import total
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS
from prefixwatch.processors.prices.totals import covered
from prefixwatch.processors.reports import replayed, spend, waste
from prefixwatch.processors.reports.compare import comparison
from prefixwatch.processors.reports.deploys import deploys
from prefixwatch.processors.reports.model import Report
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.ttl import ttl_advice
from prefixwatch.processors.store.database import Database

_STEPS = (BUCKET_SECONDS, 3600, 86400)
_MOST_PERIODS = 100


def build_report(database: Database, query: Query) -> Report:
    """Blocks. Raises BadQuery, and DATABASE_ERRORS."""
    with ThreadPoolExecutor(3) as pool:
        compared = pool.submit(comparison, database, query)
        groups = pool.submit(spend.groups, database, query)
        causes = pool.submit(waste.causes, database, query)
        fixes = pool.submit(waste.fixes, database, query)
        replay = pool.submit(replayed.cells, database, query)

        calendar, seconds, unpriced_models = deploys(database, query)
        step = next((step for step in _STEPS if seconds <= step * _MOST_PERIODS), _STEPS[-1])
        timeline, totals = spend.timeline(database, query, step)

    cells = replay.result()
    sums = total(cell.sums for cell in cells)
    opportunities = [found for found, _ in savings.opportunities(cells, calendar)]
    return Report(
        totals=totals,
        since=query.since,
        until=query.until,
        filters=query.filters,
        by=list(query.by),
        groups=groups.result()[: query.limit],
        truncated=len(groups.result()) > query.limit,
        step_seconds=step,
        timeline=timeline,
        savings=savings.ranked(waste.as_savings(fixes.result()), opportunities, calendar),
        causes=causes.result(),
        fixes=fixes.result(),
        opportunities=opportunities,
        ttl=ttl_advice(cells),
        sampled_share=covered(sums.sampled_requests, sums.all_requests),
        replayed_share=covered(sums.replayed_tokens, totals.prompt_tokens),
        dropped_thinking=savings.dropped_thinking(cells),
        comparison=compared.result(),
        unpriced_models=unpriced_models,
    )
