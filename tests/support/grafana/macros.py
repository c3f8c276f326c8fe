"""What Grafana and its ClickHouse plugin do to a query before ClickHouse sees it."""

import re
from urllib.parse import quote

_MACRO = re.compile(r"\$__(\w+)(?:\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\))?")
_VARIABLE = re.compile(r"\$\{(\w+)(?::(\w+))?\}|\$(?!__)([A-Za-z]\w*)")


def expand(sql, start, end, variables=None, interval_seconds=60):
    """`start` and `end` are datetimes. A variable is a string, or a list for several values.

    For "All", pass the variable's `allValue`, or the list of all its options if it has none.
    Alert rules get no variables. An unknown macro, variable or format is an error.
    """
    if variables is not None:
        sql = _VARIABLE.sub(lambda match: _variable(match, variables), sql)
    macros = _macros(start, end, max(int(interval_seconds), 1))

    def macro(match):
        arguments = [match[2].strip()] if match[2] else []
        return macros[match[1]](*arguments)

    return _MACRO.sub(macro, sql)


def run(database, sql):
    """Column names, ClickHouse type names and rows, as a user with readonly=1 gets them."""
    client = database.connect()  # in no database, as a datasource of the user's own would be
    try:
        client.command("SET readonly = 1")
        result = client.query(sql)
        return result.column_names, [t.name for t in result.column_types], result.result_rows
    finally:
        client.close()


def field_kind(type_name):
    """What the plugin makes of a ClickHouse type: number, string, time, bool or other."""
    name = re.sub(r"^(LowCardinality\(|Nullable\()+", "", type_name)
    kinds = {
        "number": r"U?Int\d|Float|Decimal",
        "string": r"String|Enum",
        "time": r"Date",
        "bool": r"Bool",
    }
    return next((kind for kind, pattern in kinds.items() if re.match(pattern, name)), "other")


def _macros(start, end, step):
    first, last = (f"toDateTime({int(time.timestamp())})" for time in (start, end))
    first_ms, last_ms = (
        f"fromUnixTimestamp64Milli({int(time.timestamp() * 1000)})" for time in (start, end)
    )
    return {
        "fromTime": lambda: first,
        "toTime": lambda: last,
        "fromTime_ms": lambda: first_ms,
        "toTime_ms": lambda: last_ms,
        "timeFilter": lambda column: f"{column} >= {first} AND {column} <= {last}",
        "timeFilter_ms": lambda column: f"{column} >= {first_ms} AND {column} <= {last_ms}",
        "timeInterval": lambda column: (
            f"toStartOfInterval(toDateTime({column}), INTERVAL {step} second)"
        ),
        "interval_s": lambda: str(step),
    }


def _variable(match, variables):
    value = variables[match[1] or match[3]]
    several = isinstance(value, list)
    text = ("{" + ",".join(value) + "}" if len(value) > 1 else value[0]) if several else value
    if match[2] == "percentencode":
        return quote("{" + ",".join(value) + "}" if several else value, safe="")
    assert match[2] is None, f"the format {match[2]} is not modelled"
    return text
