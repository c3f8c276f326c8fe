"""The page's addresses, and what becomes of a request that cannot be answered."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import MultiDict

from prefixwatch.core.errors import BadRequest
from prefixwatch.core.otlp import TRACES_PATH
from prefixwatch.core.server.access import Access
from prefixwatch.dashboards.html import html_response
from prefixwatch.dashboards.page import (
    actions,
    conversation,
    cost,
    health,
    incident,
    problem,
    problems,
    search,
    setup,
)
from prefixwatch.dashboards.page.banners import read_banners
from prefixwatch.dashboards.page.selection import ALL_TIME, Selection
from prefixwatch.dashboards.page.visit import NotFound, Visit
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database

PATIENCE_SECONDS = 20
"""Shorter than the minute after which nginx would answer with an error page of its own."""
_VISITS_AT_ONCE = 8

log = logging.getLogger(__name__)


class Screen(NamedTuple):
    method: str
    path: str
    answer: Callable[[Visit], web.Response]
    """It blocks. It may raise NotFound, BadRequest, a redirect and DATABASE_ERRORS."""
    parameters: Sequence[str] = ()
    default_since: str | None = "7d"


SCREENS = (
    Screen("GET", "/", problems.show, problems.PARAMETERS),
    Screen("POST", "/", actions.act, problems.PARAMETERS),
    Screen("GET", "/problems", problems.redirect, problems.PARAMETERS),
    Screen("GET", "/problems/{id}.md", problem.markdown, (), ALL_TIME),
    Screen("GET", "/problems/{id}", problem.show, problem.PARAMETERS, ALL_TIME),
    Screen("POST", "/problems/{id}", actions.act, problem.PARAMETERS, ALL_TIME),
    Screen("GET", "/incidents", problems.redirect, problems.PARAMETERS),
    Screen("GET", "/incidents/{id}", incident.show, incident.PARAMETERS, None),
    Screen("GET", "/conversations/{id:.+}", conversation.show, conversation.PARAMETERS, None),
    Screen("GET", "/search", search.show, search.PARAMETERS, None),
    Screen("GET", "/cost", cost.show, cost.PARAMETERS),
    Screen("GET", "/health", health.show, health.PARAMETERS, "24h"),
    Screen("GET", "/setup", setup.show, (), None),
)


def add_page(app: web.Application, database: Database, access: Access) -> None:
    # The page has threads of its own, so that a hung database cannot use up the receiver's.
    threads = ThreadPoolExecutor(_VISITS_AT_ONCE, "prefixwatch-page")

    async def stop(_: web.Application) -> None:
        await asyncio.to_thread(threads.shutdown, cancel_futures=True)

    for screen in SCREENS:
        handler = _handler(screen, database, access, threads)
        app.add_routes([web.route(screen.method, screen.path, handler)])
    app.middlewares.append(_unknown_paths)
    app.on_cleanup.append(stop)


def _handler(
    screen: Screen, database: Database, access: Access, threads: ThreadPoolExecutor
) -> Handler:
    def answer(request: web.Request, form: MultiDict[str]) -> web.Response:
        selection = Selection.parse(
            request.rel_url.raw_path, request.query, screen.parameters, screen.default_since
        )
        origin, id = _origin(request, access), request.match_info.get("id", "")
        takes_spans = any(r.canonical == TRACES_PATH for r in request.app.router.resources())
        with ThreadPoolExecutor(4) as workers:
            banners = workers.submit(read_banners, database)
            return screen.answer(
                Visit(database, access, takes_spans, origin, id, selection, form, workers, banners)
            )

    async def handle(request: web.Request) -> web.Response:
        posted = await request.post()
        form = MultiDict((name, value) for name, value in posted.items() if isinstance(value, str))
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await asyncio.wrap_future(threads.submit(answer, request, form))
        except NotFound as error:
            return error_page(404, "Not found", str(error))
        except BadRequest as error:
            return error_page(400, "That cannot be done as asked", str(error))
        except TimeoutError:
            log.error("ClickHouse took over %s seconds for %s.", PATIENCE_SECONDS, screen.path)
            return _no_database(504, f"ClickHouse did not answer in {PATIENCE_SECONDS} seconds.")
        except DATABASE_ERRORS as error:
            log.error("A query failed: %s", error)
            return _no_database(503, "ClickHouse refused a query. The server's log says why.")
        except web.HTTPException:
            raise
        except Exception:
            log.exception("Cannot show %s.", request.path)
            return error_page(500, "This screen has a fault", "The server's log has the details.")

    return handle


def error_page(status: int, title: str, message: str) -> web.Response:
    return html_response("error.html", status, title=title, message=message, retry=status >= 500)


def _no_database(status: int, message: str) -> web.Response:
    advice = "Until it answers, no news is not good news. `prefixwatch doctor` checks each link."
    return error_page(status, "The database is not answering", f"{message} {advice}")


@web.middleware
async def _unknown_paths(request: web.Request, handler: Handler) -> web.StreamResponse:
    unknown = isinstance(request.match_info.http_exception, web.HTTPNotFound)
    if unknown and request.method == "GET" and not request.path.startswith(("/api/", "/v1/")):
        return error_page(404, "Not found", f"There is no page at {request.path}.")
    return await handler(request)


def _origin(request: web.Request, access: Access) -> str:
    """Only ever shown back to the same reader, so a proxy's headers can be taken at their word."""
    if access.public_url:
        return access.public_url.rstrip("/")
    forwarded = request.forwarded[0] if request.forwarded else {}
    scheme, host = (
        forwarded.get(name) or request.headers.get(f"X-Forwarded-{name}", own).split(",")[0]
        for name, own in (("proto", request.scheme), ("host", request.host))
    )
    return f"{scheme}://{host}"
