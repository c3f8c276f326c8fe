"""One incident: the blocks as they were produced and as they were replayed."""

from aiohttp import web

from prefixwatch.dashboards.links import search_url
from prefixwatch.dashboards.page.visit import Visit
from prefixwatch.dashboards.strips import strip_columns
from prefixwatch.processors.queries.incidents import describe_incident, list_mismatches

PARAMETERS = ("request",)
_REQUESTS_SHOWN = 20


def show(visit: Visit) -> web.Response:
    """It opens the incident's first request, or the one that `request` names."""
    request_id = visit.selection.given.get("request", "")
    requests = visit.start(list_mismatches, {"incident": visit.id}, limit=_REQUESTS_SHOWN)
    if not (found := describe_incident(visit.database, visit.id, request_id)):
        # People paste request and trace ids here too.
        raise web.HTTPFound(search_url(visit.id))
    incident, outline = found
    return visit.render(
        "incident.html",
        incident=incident,
        columns=strip_columns(outline),
        requests=requests.result()[0],
    )
