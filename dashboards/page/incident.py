"""One incident: the blocks as they were produced and as they were replayed."""

from aiohttp import web

from prefixwatch.dashboards.links import search_url
from prefixwatch.dashboards.page.visit import Visit
from prefixwatch.dashboards.strips import Gap, strip_columns
from prefixwatch.processors.analysis.side_by_side import Row
from prefixwatch.processors.queries.incidents import Record, describe_incident, list_mismatches
from prefixwatch.processors.queries.problem_model import Example
from prefixwatch.processors.store.database import Database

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


def describe_example(database: Database, example: Example) -> tuple[Record, list[Row | Gap]]:
    """The mismatch and its blocks. Both are empty for a warning or a cache miss."""
    request = example.request_id or example.trace_id
    found = example.incident and describe_incident(database, example.incident, request)
    return (found[0], strip_columns(found[1])) if found else ({}, [])
