"""Spend, hit rate and waste: in total, by group, by deploy and over time."""

from collections.abc import Collection, Sequence
from typing import Any

from prefixwatch.processors.pipeline.conversations import usage_by_conversation
from prefixwatch.processors.prices.avoidable import AVOIDABLE
from prefixwatch.processors.prices.totals import dollars
from prefixwatch.processors.reports.model import Group, Measures, Period
from prefixwatch.processors.reports.query import Query
from prefixwatch.processors.reports.replayed import replayed_rows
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
    "wasted_usd": "ifNull(wasted_usd, 0)",
    "unavoidable_tokens": f"if({AVOIDABLE}, 0, missed_tokens)",
    "avoidable_usd": f"if({AVOIDABLE}, ifNull(wasted_usd, 0), 0)",
}
# What the replay found beyond the misses. A part of a range may have less than nothing.
_FURTHER = ("further_usd", "further_tokens")
_NAMES = [*_SPENT, *_WASTED, *_FURTHER]
_FRACTIONAL = ("cost_usd", "wasted_usd", "avoidable_usd", *_FURTHER)


def usage_view(database: Database, query: Query, dimensions: Collection[str] = ()) -> str:
    """The smallest that has every column needed."""
    if "conversation" in {*query.filters, *dimensions}:
        return usage_by_conversation(database, query.period)
    return "usage_by_label" if query.needs_labels(dimensions) else "usage_rollup"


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
    only = "true"
    if query.by == ("conversation",) and not query.filters:
        # There may be millions, so it is quicker to rank them by cost before summing all the rest.
        only = f"""key0 IN (
            SELECT {keys[0]} AS name FROM {usage_view(database, query, query.by)}
            WHERE {query.where} GROUP BY name
            ORDER BY round(sum(cost_usd), 9) DESC, name LIMIT {query.limit + 1}
        )"""
    return [
        Group(group=dict(zip(query.by, key, strict=True)), **_fields(sums))
        for key, sums in _measure(database, query, keys, query.by, ending, only)
    ]


def timeline(database: Database, query: Query, step_seconds: int) -> tuple[list[Period], Measures]:
    """The periods, and their total."""
    start = f"toDateTime(intDiv(toUInt32(time), {step_seconds}) * {step_seconds}, 'UTC')"
    rows = _measure(database, query, [start], (), "ORDER BY key0")
    total = {name: sum(sums[name] for _, sums in rows) for name in _NAMES}
    periods = [Period(start=key[0], **_fields(sums)) for key, sums in rows]
    return periods, Measures(**_fields(total))


def by_deploy(database: Database, query: Query) -> dict[tuple[str, str], Measures]:
    """By service and version, in order."""
    rows = _measure(database, query, ["service", "version"], (), "ORDER BY key0")
    return {(key[0], key[1]): Measures(**_fields(sums)) for key, sums in rows}


def _fields(sums: dict[str, Any]) -> dict[str, Any]:
    """Of Measures."""
    fields = {name: max(value, 0) for name, value in sums.items()}
    further_usd, further_tokens = map(fields.pop, _FURTHER)
    return fields | {
        "cost_usd": dollars(float(fields["cost_usd"])),
        "wasted_usd": dollars(float(fields["wasted_usd"])),
        "avoidable_usd": dollars(float(fields["avoidable_usd"] + further_usd)),
        "opportunity_tokens": round(further_tokens),
    }


def _measure(
    database: Database,
    query: Query,
    keys: list[str],
    dimensions: Collection[str],
    ending: str,
    only: str = "true",
) -> list[tuple[Sequence[Any], dict[str, Any]]]:
    def part(source: str, cause: str, terms: dict[str, str]) -> str:
        columns = [f"{cause if key == 'cause' else key} AS key{at}" for at, key in enumerate(keys)]
        for name in _NAMES:
            cast = "toFloat64" if name in _FRACTIONAL else "toInt64"
            columns.append(f"{cast}({terms.get(name, 0)}) AS part_{name}")
        return f"SELECT {', '.join(columns)} FROM {source} WHERE {query.where}"

    by_cause = "cause" in keys
    parts = [
        part(
            usage_view(database, query, dimensions), "'none'", {n: usage_column(n) for n in _SPENT}
        ),
        part(replayed_rows(query, dimensions), "'none'", {name: name for name in _FURTHER}),
        part("cache_misses", "cause", _WASTED | _SPENT if by_cause else _WASTED),
    ]
    if by_cause:
        # A request that missed moves from `none` to its cause, so the groups add up to the total.
        parts.append(part("cache_misses", "'none'", {n: f"-({s})" for n, s in _SPENT.items()}))
    columns = [f"key{at}" for at in range(len(keys))]
    columns += [f"round(sum(part_{name}), 9) AS total_{name}" for name in _NAMES]
    rows = database.tuples(
        f"""SELECT {", ".join(columns)} FROM ({" UNION ALL ".join(parts)})
        WHERE {only} GROUP BY ALL HAVING total_requests > 0 {ending}""",
        **query.parameters,
    )
    return [(row[: len(keys)], dict(zip(_NAMES, row[len(keys) :], strict=True))) for row in rows]
