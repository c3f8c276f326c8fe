"""What could be saved, and where the money went."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from aiohttp import web

from prefixwatch.core.dimensions import NAMES
from prefixwatch.dashboards.page.menus import read_menus
from prefixwatch.dashboards.page.paging import choice, page_of, sort_by
from prefixwatch.dashboards.page.visit import Visit
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.model import Group

PARAMETERS = ("by", "sort", "page", "savings_page", "more")
_SAVINGS_AT_FIRST, _MORE_SAVINGS = 5, 50
"""At first so few are shown that the spend is still near the top of the screen."""
_MOST_GROUPS = 2000

_ORDERS: dict[str, Callable[[Group], Any]] = {
    "cost_usd": lambda group: -group.cost_usd,
    "wasted_usd": lambda group: -group.wasted_usd,
    "avoidable_usd": lambda group: -group.avoidable_usd,
    "requests": lambda group: -group.requests,
    "cache_hit_rate": lambda group: group.cache_hit_rate,
    "name": lambda group: list(group.group.values()),
}


def show(visit: Visit) -> web.Response:
    selection = visit.selection
    menus = visit.start(read_menus, selection.query.filters)
    options = (*NAMES, "day", "conversation")
    by = choice(selection, "by", options)
    # Two services may number their deploys alike.
    dimensions = ("service", by) if by == "version" else (by,)
    report = build_report(
        visit.database, replace(selection.query, by=dimensions, limit=_MOST_GROUPS)
    )
    groups, sort = sort_by(report.groups, selection, _ORDERS)
    shown = _MORE_SAVINGS if "more" in selection.given else _SAVINGS_AT_FIRST
    return visit.render(
        "cost.html",
        report=report,
        savings=page_of(report.savings, selection, shown, "savings_page"),
        page=page_of(groups, selection),
        options=options,
        by=by,
        sort=sort,
        menus=menus.result(),
    )
