"""What dashboards and alert rules must agree on in Grafana."""

from typing import Any, Literal

FOLDER = "prefixwatch"
"""The title and the uid of the folder that holds both."""

OVERVIEW = "prefixwatch-overview"
PROBLEM = "prefixwatch-problem"
"""Its variable `problem` takes a problem's id."""
INCIDENT = "prefixwatch-incident"
"""Its variable `incident` takes an incident's id."""
COST = "prefixwatch-cost"
HEALTH = "prefixwatch-health"
RUNBOOKS = "prefixwatch-runbooks"

DATASOURCE_UID = "prefixwatch"
"""The default. Users may name a datasource of their own."""
PLUGIN = "grafana-clickhouse-datasource"
PLUGIN_VERSION = "4.20.0"

_FORMATS = {"timeseries": 0, "table": 1}


def datasource(uid: str) -> dict[str, str]:
    return {"type": PLUGIN, "uid": uid}


def sql_target(
    sql: str, datasource_uid: str, shape: Literal["timeseries", "table"], ref_id: str = "A"
) -> dict[str, Any]:
    """A query for the ClickHouse plugin."""
    return {
        "refId": ref_id,
        "datasource": datasource(datasource_uid),
        "editorType": "sql",
        "rawSql": sql,
        "queryType": shape,
        "format": _FORMATS[shape],
        # Without it, the plugin's editor takes the query for one of its version 3.
        "pluginVersion": PLUGIN_VERSION,
    }
