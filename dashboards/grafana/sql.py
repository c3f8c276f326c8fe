"""Pieces of the panels' SQL. `db.` stands for the database, and `r` is always the view read."""

ALL = "__all__"
DIMENSIONS = ("service", "version", "model")


def variable(name: str) -> str:
    """Grafana's own quoting leaves backslashes alone, which ClickHouse reads as escapes."""
    return f"decodeURLComponent('${{{name}:percentencode}}')"


def chosen(*names: str) -> str:
    conditions = (f"({variable(name)} = '{ALL}' OR r.{name} = {variable(name)})" for name in names)
    return " AND ".join(conditions) or "true"


IN_RANGE = "$__timeFilter(r.time)"
SELECTED = f"{IN_RANGE} AND {chosen(*DIMENSIONS)}"

PROMPT_TOKENS = "(input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens)"
HIT_RATE = f"sum(cache_read_tokens) / nullIf(sum{PROMPT_TOKENS}, 0)"
WASTE = "ifNull(sum(wasted_usd), 0)"


def total(value: str, view: str, where: str = SELECTED) -> str:
    return f"SELECT {value} AS value FROM db.{view} AS r WHERE {where}"


def over_time(value: str, view: str, series: str, where: str = SELECTED) -> str:
    return (
        f"SELECT $__timeInterval(r.time) AS time, toString({series}) AS series, {value} AS value "
        f"FROM db.{view} AS r WHERE {where} GROUP BY time, series ORDER BY time"
    )
