"""What the dashboards share: filters, links, deploy markers and three kinds of panel."""

import re
from typing import Any, Literal

from grafana_foundation_sdk.builders import common, dashboard, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

from prefixwatch.core.dimensions import COARSE
from prefixwatch.core.server.grafana import FOLDER, INCIDENT, PROBLEM, datasource, sql_target
from prefixwatch.dashboards.grafana.sql import ALL, IN_RANGE, chosen

DOLLARS, SHARE, COUNT = "currencyUSD", "percentunit", "short"

# The text of an annotation is shown as HTML.
_DEPLOYS = f"""
    SELECT min(r.time) AS time, encodeXMLComponent(concat(service, ' ', version)) AS text
    FROM db.usage_rollup AS r WHERE version != '' AND {chosen("service", "environment")}
    GROUP BY service, version HAVING $__timeFilter(time) ORDER BY time
"""
_STATE_COLOURS = {
    "red": ("regressed", "failing"),
    "orange": ("open", "silent", "errors"),
    "green": ("resolved", "ok"),
}

_Panel = stat.Panel | table.Panel | timeseries.Panel


class _Target(Builder[Any]):
    """The SDK has no builder for the ClickHouse plugin."""

    def __init__(self, target: dict[str, Any]) -> None:
        self._target = target

    def build(self) -> dict[str, Any]:
        return self._target


def _link(variable: str, uid: str) -> dict[str, str]:
    url = f"/d/{uid}?var-{variable}=${{__value.raw}}&${{__url_time_range}}"
    return {"title": f"Open the {variable}", "url": url}


class Board:
    def __init__(self, datasource_uid: str, database: str) -> None:
        self._uid, self._database, self._panels = datasource_uid, database, 0
        self._source = options.DataSourceRef.from_json(datasource(datasource_uid))
        self.dashboard = dashboard.Dashboard("")

    def begin(self, uid: str, title: str, since: str) -> None:
        others = dashboard.DashboardLink("prefixwatch").type(models.DashboardLinkType.DASHBOARDS)
        deploys = dashboard.AnnotationQuery().name("Deploys").icon_color("purple")
        (
            self.dashboard.uid(uid)
            .title(f"prefixwatch: {title}")
            .tags([FOLDER])
            .time(since, "now")
            .refresh("1m")
            .tooltip(models.DashboardCursorSync.CROSSHAIR)
            .link(others.tags([FOLDER]).include_vars(True).keep_time(True))
            .annotation(deploys.datasource(self._source).target(self._target(_DEPLOYS, "table")))
        )
        for name in COARSE:
            self.dashboard.with_variable(self._filter(name))

    def stat(
        self, title: str, sql: str, unit: str = COUNT, *, bad: bool = False, width: int = 4
    ) -> None:
        """With `bad`, any value over 0 is red."""
        steps = [models.Threshold(None, "text"), *[models.Threshold(1e-9, "red")] * bad]
        panel = (
            stat.Panel()
            .unit(unit)
            .no_value("no price" if unit == DOLLARS else "-")
            .graph_mode(options.BigValueGraphMode.NONE)
            .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
            .thresholds(dashboard.ThresholdsConfig().steps(steps))
        )
        self._add(panel, title, self._target(sql, "table"), width, 4)

    def chart(self, title: str, sql: str, unit: str = COUNT, *, bars: bool = False) -> None:
        """`sql` gives time, series and value."""
        panel = (
            timeseries.Panel()
            .unit(unit)
            .min(0)
            .interval("5m")  # usage is summed in buckets of this length
            .max_data_points(300)
            .display_name("${__field.labels.series}")
            .legend(common.VizLegendOptions().show_legend(True))
        )
        if bars:
            stacked = common.StackingConfig().mode(options.StackingMode.NORMAL)
            panel.draw_style(options.GraphDrawStyle.BARS).fill_opacity(80).stacking(stacked)
        self._add(panel, title, self._target(sql, "timeseries"), 12, 8)

    def table(self, title: str, sql: str, *, height: int = 9, width: int = 24) -> None:
        """Columns that end in `_usd` or `_rate` get their unit, ids a link and states a colour."""
        panel = table.Panel().inspect(True).filterable(True)
        colours = {
            state: {"color": colour}
            for colour, states in _STATE_COLOURS.items()
            for state in states
        }
        for pattern, name, value in (
            (".*_usd", "unit", DOLLARS),
            (".*_rate", "unit", SHARE),
            (".*_usd", "noValue", "no price"),
            ("incident", "links", [_link("incident", INCIDENT)]),
            ("problem", "links", [_link("problem", PROBLEM)]),
            ("state", "mappings", [{"type": "value", "options": colours}]),
            ("state", "custom.cellOptions", {"type": "color-text"}),
        ):
            panel.override_by_regexp(f"/^{pattern}$/", [models.DynamicConfigValue(name, value)])
        self._add(panel, title, self._target(sql, "table"), width, height)

    def _filter(self, name: str) -> dashboard.QueryVariable:
        scope = chosen() if name == "service" else chosen("service")
        sql = f"""
            SELECT DISTINCT {name} FROM db.usage_rollup AS r
            WHERE {IN_RANGE} AND {scope} AND {name} != '' ORDER BY {name}
        """
        return (
            dashboard.QueryVariable(name)
            .label(name.capitalize())
            .datasource(self._source)
            .query(self._finished(sql))
            .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .include_all(True)
            .all_value(ALL)
            .current(models.VariableOption(text="All", value="$__all"))
        )

    def _add(
        self,
        panel: _Panel,
        title: str,
        target: _Target,
        width: int,
        height: int,
    ) -> None:
        self._panels += 1
        panel.id(self._panels).title(title).datasource(self._source).with_target(target)
        self.dashboard.with_panel(panel.span(width).height(height))

    def _target(self, sql: str, shape: Literal["timeseries", "table"]) -> _Target:
        return _Target(sql_target(self._finished(sql), self._uid, shape))

    def _finished(self, sql: str) -> str:
        return re.sub(r"\bdb\.", f"{self._database}.", " ".join(sql.split()))
