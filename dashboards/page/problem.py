"""One problem: what broke, in which code, since which deploy, for whom, and its fix."""

from aiohttp import web

from prefixwatch.dashboards.links import problem_url, search_url
from prefixwatch.dashboards.page.incident import describe_example
from prefixwatch.dashboards.page.menus import read_menus
from prefixwatch.dashboards.page.paging import Page, page_number
from prefixwatch.dashboards.page.visit import NotFound, Visit
from prefixwatch.processors.queries.markdown import problem_markdown
from prefixwatch.processors.queries.problem import describe_problem
from prefixwatch.processors.queries.problem_model import ProblemDetail
from prefixwatch.processors.queries.problems import find_problems
from prefixwatch.processors.queries.scope import Scope
from prefixwatch.processors.queries.trends import latest_failures
from prefixwatch.processors.queries.verify import verify_problem

PARAMETERS = ("page", "done", "verify")
_REQUESTS_SHOWN = 10


def show(visit: Visit) -> web.Response:
    scope, number = Scope.parse(visit.selection.parameters), page_number(visit.selection)
    skipped = (number - 1) * _REQUESTS_SHOWN
    latest = visit.start(latest_failures, visit.id, scope, _REQUESTS_SHOWN, skipped)
    problem, in_range = _describe(visit)
    own = {"service": problem.service, "environment": problem.environment}
    version = visit.selection.given.get("verify")
    verification = version and visit.start(verify_problem, problem.id, version)
    menus = visit.start(read_menus, visit.selection.query.filters | own)
    mismatch, columns = describe_example(visit.database, problem.example)
    return visit.render(
        "problem.html",
        problem=problem,
        in_range=in_range,
        verification=verification and verification.result(),
        columns=columns,
        mismatch=mismatch,
        page=Page(latest.result(), problem.requests, number, _REQUESTS_SHOWN),
        markdown=problem_markdown(problem, _url(visit)),
        menus={
            name: values
            for name, values in menus.result().items()
            if name not in own or name in visit.selection.given
        },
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


def _url(visit: Visit) -> str:
    return visit.origin + problem_url(visit.id)
