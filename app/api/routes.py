"""The API over HTTP."""

import asyncio
import logging
from collections import Counter

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from prefixwatch.api import ApiError
from prefixwatch.api.endpoints import ENDPOINTS, Endpoint
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database

log = logging.getLogger(__name__)


def add_api(app: web.Application, database: Database) -> None:
    for (method, path), endpoint in ENDPOINTS.items():
        app.add_routes([web.route(method, path, _handler(endpoint, database))])


def _handler(endpoint: Endpoint, database: Database) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            parameters = _parameters(request)
            status, answer = 200, await asyncio.to_thread(endpoint, database, parameters)
        except ApiError as error:
            status, answer = error.status, {"error": str(error)}
        except DATABASE_ERRORS as error:
            log.error("A query failed: %s", error)
            status, answer = 503, {"error": "ClickHouse did not answer; see the server's log."}
        body = msgspec.json.encode(answer)
        return web.Response(body=body, status=status, content_type="application/json")

    return handle


def _parameters(request: web.Request) -> dict[str, str]:
    """Refuses what would otherwise be ignored."""
    if request.body_exists:
        raise ApiError(400, "Give parameters in the URL's query, not in a body.")
    given = [*request.query.items(), *request.match_info.items()]
    if repeated := [
        name for name, count in Counter(name for name, _ in given).items() if count > 1
    ]:
        raise ApiError(400, f"The parameter {repeated[0]!r} takes one value.")
    return dict(given)
