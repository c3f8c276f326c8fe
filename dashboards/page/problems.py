"""The list of problems: the first screen."""

from datetime import UTC, datetime, timedelta

from aiohttp import web

from prefixwatch.dashboards.page import setup
from prefixwatch.dashboards.page.menus import read_menus
from prefixwatch.dashboards.page.paging import PAGE_SIZE, Page, choice, last_page, page_number
from prefixwatch.dashboards.page.visit import Visit
from prefixwatch.processors.queries.problem_model import ProblemList, State
from prefixwatch.processors.queries.problems import ProblemQuery, list_problems
from prefixwatch.processors.queries.services import Service, list_services
from prefixwatch.processors.queries.trends import failure_trends

FILTERS = ("kind", "cause", "place", "outcome", "conversation")
PARAMETERS = (*FILTERS, "state", "sort", "page", "done")

TABS: dict[str, tuple[State, ...]] = {
    "unresolved": ("open", "regressed"),
    "regressed": ("regressed",),
    "snoozed": ("snoozed",),
    "resolved": ("resolved",),
    "all": ("open", "regressed", "snoozed", "resolved"),
}
SORTS = {
    "priority": "Priority",
    "last_seen": "Last seen",
    "first_seen": "First seen",
    "requests": "Requests",
    "incidents": "Incidents",
    "wasted_usd": "Wasted",
}
_RETIRED_AFTER = timedelta(days=14)


def show(visit: Visit) -> web.Response:
    selection = visit.selection
    menus = visit.start(read_menus, selection.query.filters)
    services = visit.start(list_services, selection.query, exact=False)
    tab = choice(selection, "state", TABS)
    sort = choice(selection, "sort", SORTS)
    filters = {name: selection.given[name] for name in FILTERS if name in selection.given}

    def fetch(number: int) -> tuple[ProblemQuery, ProblemList]:
        paging = {"limit": str(PAGE_SIZE), "after": str((number - 1) * PAGE_SIZE), "sort": sort}
        states = {"state": ",".join(TABS[tab])}
        query = ProblemQuery.parse(selection.parameters | filters | states | paging)
        return query, list_problems(visit.database, query)

    query, found = fetch(number := page_number(selection))
    if number > last_page(found.total):
        query, found = fetch(number := last_page(found.total))
    if not (any(found.states.values()) or services.result() or setup.has_data(visit.database)):
        return setup.show(visit)
    return visit.render(
        "problems.html",
        found=found,
        page=Page(found.problems, found.total, number),
        trends=failure_trends(visit.database, found.problems, query.scope),
        tabs={name: sum(found.states[s] for s in states) for name, states in TABS.items()},
        tab=tab,
        sorts=SORTS,
        sort=sort,
        own_filters=filters,
        menus=menus.result(),
        services=services.result(),
        failing=[service for service in services.result() if service.state == "failing"],
        silent=_lately_silent(services.result()),
    )


def _lately_silent(services: list[Service]) -> list[Service]:
    """The latest first. One that was retired long ago is left to the health screen."""
    retired = datetime.now(UTC) - _RETIRED_AFTER
    silent = (row for row in services if row.state == "silent" and row.last_seen > retired)
    return sorted(silent, key=lambda row: row.last_seen, reverse=True)


def redirect(visit: Visit) -> web.Response:
    """0.2.0 listed a group of incidents at /incidents?cause=...&place=..., whatever its state."""
    given = {"state": "all"} | visit.selection.given
    raise web.HTTPFound(visit.selection.link_to("/", **given))
