"""The page that `serve` shows to people without Grafana."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from aiohttp.typedefs import Handler

from prefixwatch.dashboards.html import CONTENT_SECURITY_POLICY, render
from prefixwatch.dashboards.strips import strip_columns
from prefixwatch.processors.queries.groups import incident_groups_sql, warning_groups_sql
from prefixwatch.processors.queries.incidents import describe_incident, list_mismatches
from prefixwatch.processors.reports.build import build_report
from prefixwatch.processors.reports.query import BadQuery, Query
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database

RANGES = {"1h": "1 hour", "24h": "24 hours", "7d": "7 days", "30d": "30 days", "all": "All"}
_FILTERS = ("service", "version", "model")

View = Callable[[Database, web.Request], tuple[int, str]]
"""Blocks, and gives a status and HTML."""

log = logging.getLogger(__name__)


def add_page(app: web.Application, database: Database) -> None:
    views = {"/": _overview, "/incidents": _group, "/incidents/{incident}": _incident}
    app.add_routes([web.get(path, _handler(view, database)) for path, view in views.items()])


def _overview(database: Database, request: web.Request) -> tuple[int, str]:
    services = [
        name
        for (name,) in database.tuples("SELECT DISTINCT service FROM usage_rollup ORDER BY service")
    ]
    # Findings are stored a moment before the sums are.
    if not services and not database.tuples("SELECT 1 FROM findings LIMIT 1"):
        return 200, render("empty.html", endpoint=request.url.origin())
    since, query = _query(request)
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(build_report, database, query)
        groups = database.rows(incident_groups_sql("mismatches", query.where), **query.parameters)
        # Not the groups' sum: they are cut off, and one incident can be in several.
        [counts] = database.rows(
            "SELECT uniqExact(incident) AS incidents, count() AS mismatches "
            f"FROM mismatches WHERE {query.where}",
            **query.parameters,
        )
        warnings = database.rows(warning_groups_sql("warnings", query.where), **query.parameters)
    return 200, render(
        "overview.html",
        report=report.result(),
        counts=counts,
        groups=groups,
        warnings=warnings,
        services=services,
        ranges=RANGES,
        since=since,
    )


def _group(database: Database, request: web.Request) -> tuple[int, str]:
    _, query = _query(request)
    group = {name: request.query.get(name, "") for name in ("cause", "place")}
    incidents = database.rows(
        f"""
        SELECT incident, count() AS requests, max(time) AS last_seen, sum(wasted_usd) AS wasted,
            argMin(version, time) AS first_version, argMin(first_changed, time) AS first_place,
            argMin(detail, time) AS first_detail, count() OVER () AS total
        FROM mismatches
        WHERE {query.where} AND cause = {{cause:String}} AND place = {{place:String}}
        GROUP BY incident ORDER BY last_seen DESC LIMIT 200
        """,
        **query.parameters,
        **group,
    )
    return 200, render("group.html", incidents=incidents, filters=query.filters, **group)


def _incident(database: Database, request: web.Request) -> tuple[int, str]:
    name = request.match_info["incident"]
    if not (found := describe_incident(database, name)):
        return 404, _problem(f"There is no incident {name}. It may be past the retention period.")
    incident, outline = found
    requests, _ = list_mismatches(database, {"incident": name}, limit=20)
    return 200, render(
        "incident.html", incident=incident, columns=strip_columns(outline), requests=requests
    )


def _query(request: web.Request) -> tuple[str, Query]:
    since = request.query.get("since", "7d")
    given = {name: request.query[name] for name in _FILTERS if request.query.get(name)}
    period = {} if since == "all" else {"since": since}
    return since, Query.parse({"by": "service,version", "limit": "50", **period, **given})


def _problem(message: str) -> str:
    return render("problem.html", message=message)


def _handler(view: View, database: Database) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            status, html = await asyncio.to_thread(view, database, request)
        except BadQuery as error:
            status, html = 400, _problem(str(error))
        except DATABASE_ERRORS as error:
            log.error("A query failed: %s", error)
            status, html = 503, _problem("ClickHouse did not answer; see the server's log.")
        headers = {"Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'"}
        return web.Response(text=html, status=status, content_type="text/html", headers=headers)

    return handle
