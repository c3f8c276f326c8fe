"""Whether silence on the other screens can be trusted."""

from collections.abc import Callable
from typing import Any, get_args

from aiohttp import web

from prefixwatch.dashboards.page.menus import read_menus
from prefixwatch.dashboards.page.paging import page_of, sort_by
from prefixwatch.dashboards.page.visit import Visit
from prefixwatch.processors.queries.contacts import contact_states
from prefixwatch.processors.queries.losses import read_losses
from prefixwatch.processors.queries.services import Service, State, list_services
from prefixwatch.processors.queries.status import read_status

PARAMETERS = ("sort", "page")

_ORDERS: dict[str, Callable[[Service], Any]] = {
    "state": lambda row: (get_args(State).index(row.state), -row.failed, -row.requests),
    "name": lambda row: (row.service, row.environment),
    "last_seen": lambda row: row.last_seen,
    "requests": lambda row: -row.requests,
    "failed": lambda row: -row.failed,
    "without_beta": lambda row: -row.without_beta / max(row.requests, 1),
}


def show(visit: Visit) -> web.Response:
    selection = visit.selection
    menus = visit.start(read_menus, selection.query.filters)
    status, contacts = visit.start(read_status), visit.start(contact_states)
    losses = visit.start(read_losses, selection.query)
    services, sort = sort_by(list_services(visit.database, selection.query), selection, _ORDERS)
    return visit.render(
        "health.html",
        services=services,
        page=page_of(services, selection),
        sort=sort,
        status=status.result(),
        contacts=contacts.result(),
        losses=losses.result(),
        menus=menus.result(),
    )
