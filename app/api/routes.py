"""The API over HTTP."""

import asyncio
import logging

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
