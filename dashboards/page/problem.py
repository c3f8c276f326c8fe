"""One problem: what broke, in which code, since which deploy, for whom, and its fix."""

from typing import NamedTuple

from aiohttp import web

from prefixwatch.core.dimensions import NAMES
from prefixwatch.dashboards.links import problem_url, search_url
from prefixwatch.dashboards.page.paging import Page, page_number
from prefixwatch.dashboards.page.visit import NotFound, Visit
from prefixwatch.dashboards.strips import Gap, strip_columns
from prefixwatch.processors.analysis.side_by_side import Row
from prefixwatch.processors.queries.incidents import Record, describe_incident
from prefixwatch.processors.queries.markdown import problem_markdown
from prefixwatch.processors.queries.problem import describe_problem
from prefixwatch.processors.queries.problem_model import ProblemDetail
from prefixwatch.processors.queries.problems import find_problems
from prefixwatch.processors.queries.scope import Scope
from prefixwatch.processors.queries.trends import latest_failures
from prefixwatch.processors.queries.verify import verify_problem
from prefixwatch.processors.store.database import Database

PARAMETERS = ("page", "done", "verify")
_REQUESTS_SHOWN = 10


class _Requests(NamedTuple):
    rows: list[Record]
    mismatch: Record | None
    """The latest of them, or the latest own one. It is None for warnings and cache misses."""
    columns: list[Row | Gap]


def show(visit: Visit) -> web.Response:
    selection, number = visit.selection, page_number(visit.selection)
    requests = visit.start(_requests, visit.id, Scope.parse(selection.parameters), number)
    problem, in_range = _describe(visit)
    version = selection.given.get("verify")
    offered = {
        "version": [row.version for row in reversed(problem.versions) if row.version],
        "tenant": [row.tenant for row in problem.by_tenant],
    }
    # A problem has one service and one environment, so those are shown only if they are set.
    names = (n for n in NAMES if n in selection.given or n not in ("service", "environment"))
    rows, mismatch, columns = requests.result()
    return visit.render(
        "problem.html",
        problem=problem,
        in_range=in_range,
        verification=version and verify_problem(visit.database, problem.id, version),
        mismatch=mismatch,
        columns=columns,
        page=Page(rows, problem.requests, number, _REQUESTS_SHOWN),
        markdown=problem_markdown(problem, _url(visit)),
        menus={name: offered.get(name, []) for name in names},
    )


def markdown(visit: Visit) -> web.Response:
    # As text/markdown, some browsers would download it.
    text = problem_markdown(_describe(visit)[0], _url(visit))
    return web.Response(text=text, headers={"X-Content-Type-Options": "nosniff"})


def _describe(visit: Visit) -> tuple[ProblemDetail, bool]:
    """And whether it failed within the range and filters. If not, the figures are of all time."""
    scope = Scope.parse(visit.selection.parameters)
    if problem := describe_problem(visit.database, visit.id, scope):
        return problem, True
    if visit.selection.parameters and (problem := describe_problem(visit.database, visit.id)):
        return problem, False
    if find_problems(visit.database, visit.id):
        raise web.HTTPFound(search_url(visit.id))
    raise NotFound(f"There is no problem {visit.id}.")


def _requests(database: Database, problem: str, scope: Scope, page: int) -> _Requests:
    rows = latest_failures(database, problem, scope, _REQUESTS_SHOWN, (page - 1) * _REQUESTS_SHOWN)
    shown = max(rows, key=lambda row: row["own"], default=None)
    if shown and shown["incident"]:
        request = shown["request_id"] or shown["trace_id"]
        if found := describe_incident(database, shown["incident"], request):
            return _Requests(rows, found[0], strip_columns(found[1]))
    return _Requests(rows, None, [])


def _url(visit: Visit) -> str:
    return visit.origin + problem_url(visit.id)
