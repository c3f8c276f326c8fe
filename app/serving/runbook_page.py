"""The runbooks, for the links in notifications to work with no internet."""

from aiohttp import web
from markdown_it import MarkdownIt

from prefixwatch.alerts.rules import RULES
from prefixwatch.dashboards.html import html_response
from prefixwatch.dashboards.page import error_page


def add_runbooks(app: web.Application) -> None:
    rules = {rule.slug: rule for rule in RULES}

    async def show(request: web.Request) -> web.Response:
        if not (rule := rules.get(request.match_info["slug"])):
            return error_page(404, "Not found", f"The runbooks are: {', '.join(rules)}.")
        body = MarkdownIt().enable("table").render(rule.runbook)
        return html_response("runbook.html", name=rule.name, body=body)

    app.add_routes([web.get("/runbooks/{slug}", show)])
