"""Spend, hit rate and waste: in total, by group, over time, and between two deploys."""

from collections.abc import Collection, Sequence
from math import fsum
from typing import Any

from prefixwatch.core.dimensions import COARSE, LABELS
from prefixwatch.processors.pipeline.conversations import usage_by_conversation
from prefixwatch.processors.prices.totals import dollars, share
from prefixwatch.processors.reports.model import Comparison, Group, Measures, Period, PerRequest
from prefixwatch.processors.reports.query import TAG, BadQuery, Query
from prefixwatch.processors.store.database import Database

PROMPT = "input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens"

# What a row of `cache_misses` adds to each sum. The first are sums that usage has too.
_SPENT = {
    "requests": "1",
    "unpriced_requests": "wasted_usd IS NULL",
    "cost_usd": "cost_usd",
    "prompt_tokens": "prompt_tokens",
    "cache_read_tokens": "cache_read_tokens",
}
_WASTED = {
    "cache_misses": "1",
    "unpriced_misses": "wasted_usd IS NULL",
    "missed_tokens": "missed_tokens",
    "avoidable_usd": "ifNull(wasted_usd, 0)",
    "wasted_usd": "ifNull(wasted_usd, 0)",
}
_NAMES = [*_SPENT, *_WASTED]
_FINE = {*LABELS, "tag"} - {*COARSE}
_DOLLARS = ("cost_usd", "wasted_usd", "avoidable_usd")


def usage_view(database: Database, query: Query, dimensions: Collection[str] = ()) -> str:
    """The smallest that has every column needed."""
    needed = {*query.filters, *dimensions}
    if "conversation" in needed:
        return usage_by_conversation(database, query.period)
    labelled = any(name in _FINE or name.startswith(TAG) for name in needed)
    return "usage_by_label" if labelled else "usage_rollup"


def usage_column(name: str) -> str:
    return PROMPT if name == "prompt_tokens" else name


def groups(database: Database, query: Query) -> list[Group]:
    """One more than the limit, if there are that many."""
    if not query.by:
        return []
    keys = [query.expression(name) for name in query.by]
    day = [f"key{query.by.index('day')}"] if "day" in query.by else []
    order = [*day, "total_cost_usd DESC", *(f"key{at}" for at in range(len(keys)))]
    ending = f"ORDER BY {', '.join(order)} LIMIT {query.limit + 1}"
    rows = _measure(database, query, keys, usage_view(database, query, query.by), ending)
    return [Group(group=dict(zip(query.by, key, strict=True)), **sums) for key, sums in rows]


def timeline(database: Database, query: Query, step_seconds: int) -> list[Period]:
    start = f"toDateTime(intDiv(toUInt32(time), {step_seconds}) * {step_seconds}, 'UTC')"
    rows = _measure(database, query, [start], usage_view(database, query), "ORDER BY key0")
    return [Period(start=key[0], **measures) for key, measures in rows]


def totals(periods: Sequence[Period]) -> Measures:
    columns = {name: [getattr(period, name) for period in periods] for name in _NAMES}
    sums: dict[str, Any] = {name: sum(column) for name, column in columns.items()}
    sums |= {name: dollars(fsum(columns[name])) for name in _DOLLARS}
    return Measures(**sums)


def comparison(database: Database, query: Query) -> list[Comparison]:
    """For each service that ran both versions."""
    if not query.compare:
        return []
    rows = _measure(
        database, query, ["service", "version"], usage_view(database, query), "ORDER BY key0"
    )
    deploys = {tuple(key): _per_request(key[1], Measures(**sums)) for key, sums in rows}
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
        raise BadQuery(f"No {what} in this range. `--by service,version` lists the deploys.")
    return found


def _per_request(version: str, sums: Measures) -> PerRequest:
    priced = sums.requests - sums.unpriced_requests
    return PerRequest(
        version=version,
        requests=sums.requests,
        cost_usd=dollars(sums.cost_usd / priced) if priced else None,
        wasted_usd=dollars(sums.wasted_usd / priced) if priced else None,
        cache_misses=share(sums.cache_misses, sums.requests),
        prompt_tokens=share(sums.prompt_tokens, sums.requests),
        cache_hit_rate=sums.cache_hit_rate,
        reachable_hit_rate=sums.reachable_hit_rate,
    )


def _measure(
    database: Database, query: Query, keys: list[str], view: str, ending: str
) -> list[tuple[Sequence[Any], dict[str, Any]]]:
    def part(source: str, cause: str, terms: list[str]) -> str:
        columns = [f"{cause if key == 'cause' else key} AS key{at}" for at, key in enumerate(keys)]
        columns += [
            f"{'toFloat64' if name in _DOLLARS else 'toInt64'}({term}) AS part_{name}"
            for name, term in zip(_NAMES, terms, strict=True)
        ]
        return f"SELECT {', '.join(columns)} FROM {source} WHERE {query.where}"

    none = ["0"] * len(_WASTED)
    parts = [part(view, "'none'", list(map(usage_column, _SPENT)) + none)]
    if "cause" in keys:
        # A request that missed moves from `none` to its cause, so the groups add up to the total.
        parts.append(part("cache_misses", "'none'", [f"-({s})" for s in _SPENT.values()] + none))
    spent = [term if "cause" in keys else "0" for term in _SPENT.values()]
    parts.append(part("cache_misses", "cause", [*spent, *_WASTED.values()]))
    columns = [f"key{at}" for at in range(len(keys))]
    for name in _NAMES:
        total = f"greatest(sum(part_{name}), 0)"
        columns.append(f"{f'round({total}, 9)' if name in _DOLLARS else total} AS total_{name}")
    rows = database.tuples(
        f"""SELECT {", ".join(columns)} FROM ({" UNION ALL ".join(parts)})
        GROUP BY ALL HAVING total_requests > 0 {ending}""",
        **query.parameters,
    )
    return [(row[: len(keys)], dict(zip(_NAMES, row[len(keys) :], strict=True))) for row in rows]
