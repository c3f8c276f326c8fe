"""Puts a report together."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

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
    """Blocks. Raises BadRequest, and DATABASE_ERRORS."""
    # Conversations are too many to be summed for each period, so they have a query of their own.
    apart = "conversation" in query.by
    with ThreadPoolExecutor(5) as pool:
        conversations = pool.submit(spend.groups, database, query) if apart else None
        compared = pool.submit(comparison, database, query)
        replay = pool.submit(replayed.cells, database, query)
        wasted = pool.submit(waste.read_waste, database, query)

        calendar, seconds, unpriced_models = deploys(database, query)
        step = next((step for step in _STEPS if seconds <= step * _MOST_PERIODS), _STEPS[-1])
        spent = pool.submit(
            spend.read_spend, database, replace(query, by=()) if apart else query, step
        )

        # ClickHouse sums the spend while Python ranks the savings.
        cells = replay.result()
        opportunities = [found for found, _ in savings.opportunities(cells, calendar)]
        causes, fixes = wasted.result()
        ranked = savings.ranked(waste.as_savings(fixes), opportunities, calendar)

    sums = total(cell.sums for cell in cells)
    groups, timeline, totals = spent.result()
    groups = conversations.result() if conversations else groups
    return Report(
        totals=totals,
        since=query.since,
        until=query.until,
        filters=query.filters,
        by=list(query.by),
        groups=groups[: query.limit],
        truncated=len(groups) > query.limit,
        step_seconds=step,
        timeline=timeline,
        savings=ranked,
        causes=causes,
        fixes=fixes,
        opportunities=opportunities,
        ttl=ttl_advice(cells),
        sampled_share=covered(sums.sampled_requests, sums.all_requests),
        replayed_share=covered(sums.replayed_tokens, totals.prompt_tokens),
        dropped_thinking=savings.dropped_thinking(cells),
        comparison=compared.result(),
        unpriced_models=unpriced_models,
    )
