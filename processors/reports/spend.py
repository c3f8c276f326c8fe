"""Spend, hit rate and waste: in total, by group, by deploy and over time."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from math import fsum
from typing import Any, NamedTuple, TypeVar

from prefixwatch.processors.pipeline.conversations import CONVERSATION, ByConversation
from prefixwatch.processors.prices.avoidable import AVOIDABLE
from prefixwatch.processors.prices.totals import dollars
from prefixwatch.processors.reports.model import Group, Measures, Period
from prefixwatch.processors.reports.query import MAX_LIMIT, Query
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

M = TypeVar("M", bound=Measures)


class Spend(NamedTuple):
    groups: list[Group]
    """One more than the limit, if there are that many."""
    timeline: list[Period]
    totals: Measures


def usage_view(database: Database, query: Query, dimensions: Collection[str] = ()) -> str:
    """The smallest that has every column needed."""
    if "conversation" in {*query.filters, *dimensions}:
        return ByConversation(database, query.period).usage()
    return "usage_by_label" if query.needs_labels(dimensions) else "usage_rollup"


def usage_column(name: str) -> str:
    return PROMPT if name == "prompt_tokens" else name


def read_spend(database: Database, query: Query, step_seconds: int) -> Spend:
    """Reads each table once for both the groups and the timeline."""
    rows = _sums(database, query, f"intDiv(toUInt32(time), {step_seconds}) * {step_seconds}")
    periods = [row for row in rows if row[0]]
    total = [
        dollars(fsum(row[at] for row in periods))
        if name in _FRACTIONAL
        else sum(row[at] for row in periods)
        for at, name in enumerate(_NAMES, -len(_NAMES))
    ]
    return Spend(
        [_group(query, row) for row in rows if not row[0]],
        [_measures(Period, row, start=datetime.fromtimestamp(row[1], UTC)) for row in periods],
        _measures(Measures, total),
    )


def groups(database: Database, query: Query) -> list[Group]:
    """One more than the limit, if there are that many."""
    return [_group(query, row) for row in _sums(database, query)]


def by_deploy(database: Database, query: Query) -> dict[tuple[str, str], Measures]:
    """By service and version, in order."""
    found = groups(database, replace(query, by=("service", "version"), limit=MAX_LIMIT))
    deploys = {(each.group["service"], each.group["version"]): each for each in found}
    return {deploy: deploys[deploy] for deploy in sorted(deploys)}


def _group(query: Query, row: Sequence[Any]) -> Group:
    return _measures(Group, row, group=dict(zip(query.by, map(str, row[2:]), strict=False)))


def _measures(kind: type[M], row: Sequence[Any], **fields: Any) -> M:
    """The row ends with the sums of _NAMES, which are rounded."""
    sums = row[-len(_NAMES) :]
    if min(sums) < 0:
        sums = [max(value, type(value)()) for value in sums]
    fields.update(zip(_NAMES, sums, strict=True))
    if further_usd := fields.pop("further_usd"):
        fields["avoidable_usd"] = dollars(fields["avoidable_usd"] + further_usd)
    fields["opportunity_tokens"] = round(fields.pop("further_tokens"))
    return kind(**fields)


def _sums(database: Database, query: Query, start: str = "") -> Sequence[Sequence[Any]]:
    """A row for each group and, given the expression for a period's `start`, for each period.

    A row has whether it is a period, that period's start, the group's values, and the sums.
    """
    keys = {f"key{at}": query.expression(name) for at, name in enumerate(query.by)}
    day = [f"key{query.by.index('day')}"] if "day" in query.by else []
    sets = [f"({', '.join(keys)})"] * bool(keys) + ["(start)"] * bool(start)
    columns, only = {"start": start or "0", **keys}, "true"
    if query.by == ("conversation",) and not start:
        # There may be millions, so it is quicker to rank them by cost before summing all the rest.
        sums, columns["talk"] = ByConversation(database, query.period), CONVERSATION
        usage, only = sums.usage(), f"talk IN {sums.dearest(query.where, query.limit + 1)}"
    else:
        usage = usage_view(database, query, query.by)
    return database.tuples(
        f"""
        SELECT {"NOT grouping(start)" if start else "0"} AS is_period,
            {"start" if start else "0"} AS period,
            {", ".join([*keys, *(f"round(sum(part_{n}), 9) AS total_{n}" for n in _NAMES)])}
        FROM ({" UNION ALL ".join(_parts(query, usage, columns))}) WHERE {only}
        GROUP BY GROUPING SETS ({", ".join(sets)}) HAVING total_requests > 0
        ORDER BY {", ".join(["period", *day, "total_cost_usd DESC", *keys])}
        LIMIT {query.limit + 1} BY is_period, period
        """,
        **query.parameters,
    )


def _parts(query: Query, usage: str, keys: dict[str, str]) -> list[str]:
    """A SELECT for each source. Summed apart, each pays only for the sums that it has."""
    cause = next((name for name, key in keys.items() if key == "cause"), None)
    no_miss = keys | {cause: "'none'"} if cause else keys

    def part(source: str, keys: dict[str, str], terms: dict[str, str]) -> str:
        columns = [f"{key} AS {name}" for name, key in keys.items()]
        for name in _NAMES:
            cast = "toFloat64" if name in _FRACTIONAL else "toInt64"
            total = f"sum({terms[name]})" if name in terms else "0"
            columns.append(f"{cast}({total}) AS part_{name}")
        return f"SELECT {', '.join(columns)} FROM {source} WHERE {query.where} GROUP BY ALL"

    misses = part("cache_misses", keys, _WASTED | _SPENT if cause else _WASTED)
    if cause:
        # A request that missed moves from `none` to its cause, so the groups add up to the total.
        moved = [f"if(sign = 1, {cause}, 'none') AS {cause}"]
        moved += [f"sign * part_{name} AS part_{name}" for name in _SPENT]
        moved += [f"(sign = 1) * part_{name} AS part_{name}" for name in _WASTED]
        misses = f"SELECT * REPLACE ({', '.join(moved)}) FROM ({misses}) ARRAY JOIN [1, -1] AS sign"
    return [
        part(usage, no_miss, {name: usage_column(name) for name in _SPENT}),
        part(replayed_rows(query, query.by), no_miss, {name: name for name in _FURTHER}),
        misses,
    ]
