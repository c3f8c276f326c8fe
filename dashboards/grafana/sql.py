"""Pieces of the panels' SQL. `db.` stands for the database, and `r` is always the view read."""

from prefixwatch.core.dimensions import COARSE

ALL = "__all__"


def variable(name: str) -> str:
    """Grafana's own quoting leaves backslashes alone, which ClickHouse reads as escapes."""
    return f"decodeURLComponent('${{{name}:percentencode}}')"


def chosen(*names: str) -> str:
    conditions = (f"({variable(name)} = '{ALL}' OR r.{name} = {variable(name)})" for name in names)
    return " AND ".join(conditions) or "true"


IN_RANGE = "$__timeFilter(r.time)"
SELECTED = f"{IN_RANGE} AND {chosen(*COARSE)}"

PROMPT_TOKENS = "(input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens)"
HIT_RATE = f"sum(cache_read_tokens) / nullIf(sum{PROMPT_TOKENS}, 0)"
WASTE = (
    "if(count(r.wasted_usd) < count() AND ifNull(sum(r.wasted_usd), 0) = 0,"
    " NULL, ifNull(sum(r.wasted_usd), 0))"
)
SPEND = "if(sum(r.unpriced_requests) > 0 AND sum(r.cost_usd) = 0, NULL, sum(r.cost_usd))"
"""Both are NULL where none of the dollars has a price, which panels show as "no price"."""


def total(value: str, view: str, where: str = SELECTED) -> str:
    return f"SELECT {value} AS value FROM db.{view} AS r WHERE {where}"


def over_time(value: str, view: str, series: str, where: str = SELECTED) -> str:
    return (
        f"SELECT $__timeInterval(r.time) AS time, toString({series}) AS series, {value} AS value "
        f"FROM db.{view} AS r WHERE {where} GROUP BY time, series ORDER BY time"
    )


def facts(lines: dict[str, str], source: str) -> str:
    """One row of `source` as a table of names and values. Empty values are left out."""
    pairs = ", ".join(f"('{name}', toString({value}))" for name, value in lines.items())
    return (
        f"SELECT line.1 AS what, line.2 AS value FROM {source} "
        f"ARRAY JOIN [{pairs}] AS line WHERE value != ''"
    )


WHOSE_CODE = {
    "made by": "made_by",
    "called from": "call_site",
    "produced from": "if(producer_call_site = call_site, '', producer_call_site)",
    "framework": "framework",
}
