"""The JSON API. Commands call the same functions when they open the database themselves."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from prefixwatch.alerts.snoozes import Snooze, active_snoozes, group_of, save_snooze
from prefixwatch.core.times import parse_time
from prefixwatch.processors.analysis.outline import format_outline
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.model import Report
from prefixwatch.processors.reports.query import BadQuery, Query
from prefixwatch.processors.store import incidents
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database
from prefixwatch.processors.store.status import read_status

Endpoint = Callable[[Database, Mapping[str, str]], Any]
"""Takes the query and path parameters, blocks, and returns what can be encoded as JSON."""

MAX_PAGE = 1000

log = logging.getLogger(__name__)


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def mismatches(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    known = (*incidents.FILTERS, "since", "after", "limit")
    if unknown := sorted(parameters.keys() - set(known)):
        raise ApiError(400, f"Unknown parameter {unknown[0]!r}. Use {', '.join(known)}.")
    filters = {name: parameters[name] for name in incidents.FILTERS if name in parameters}
    try:
        since = parse_time(parameters["since"]) if "since" in parameters else None
        limit = min(max(int(parameters.get("limit", incidents.PAGE)), 1), MAX_PAGE)
        page, more = incidents.list_mismatches(
            database, filters, since, parameters.get("after"), limit
        )
    except ValueError as error:
        raise ApiError(400, f"Bad since, limit or after: {error}.") from error
    return {"mismatches": page, "next": more}


def incident(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    wanted = parameters["incident"]
    found = incidents.describe_incident(database, wanted)
    if not found:
        matches = incidents.find_incidents(database, wanted)
        if len(matches) > 1:
            raise ApiError(400, f"Several incidents begin with {wanted!r}: {', '.join(matches)}.")
        found = incidents.describe_incident(database, matches[0]) if matches else None
    if not found:
        raise ApiError(404, f"No incident {wanted!r}. `prefixwatch mismatches` lists them.")
    record, outline = found
    return record | {"outline": format_outline(outline)}


def snoozes(database: Database, _: Mapping[str, str]) -> dict[str, Any]:
    return {"snoozes": active_snoozes(database)}


def snooze(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    """Takes `until`, and labels. `group_of` stands for the labels of that incident's group."""
    labels = dict(parameters)
    if wanted := labels.pop("group_of", None):
        labels = group_of(database, incident(database, {"incident": wanted})["incident"]) | labels
    try:
        until = parse_time(labels.pop("until", ""), ahead=True)
        save_snooze(database, Snooze(labels, until))
    except ValueError as error:
        raise ApiError(400, f"Cannot snooze: {error}.") from error
    return snoozes(database, {})


def report(database: Database, parameters: Mapping[str, str]) -> Report:
    try:
        return build_report(database, Query.parse(parameters))
    except BadQuery as error:
        raise ApiError(400, str(error)) from error


def status(database: Database, parameters: Mapping[str, str]) -> dict[str, Any]:
    if not re.fullmatch("[0-9]{1,18}", probe := parameters.get("probe", "0")):
        raise ApiError(400, "probe should be the key of a span.")
    return read_status(database, int(probe))


ENDPOINTS: dict[str, Endpoint] = {
    "/api/status": status,
    "/api/report": report,
    "/api/snoozes": snoozes,
    "/api/mismatches": mismatches,
    "/api/incidents/{incident}": incident,
}
UPDATES: dict[str, Endpoint] = {"/api/snoozes": snooze}
"""They take PUT, which a page from another site cannot make a browser send."""


def add_api(app: web.Application, database: Database) -> None:
    app.add_routes([web.get(path, _handler(call, database)) for path, call in ENDPOINTS.items()])
    app.add_routes([web.put(path, _handler(call, database)) for path, call in UPDATES.items()])


def _handler(endpoint: Endpoint, database: Database) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        parameters = {**request.query, **request.match_info}
        try:
            status, answer = 200, await asyncio.to_thread(endpoint, database, parameters)
        except ApiError as error:
            status, answer = error.status, {"error": str(error)}
        except DATABASE_ERRORS as error:
            log.error("A query failed: %s", error)
            status, answer = 503, {"error": "ClickHouse did not answer; see the server's log."}
        body = msgspec.json.encode(answer)
        return web.Response(body=body, status=status, content_type="application/json")

    return handle
