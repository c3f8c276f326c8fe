"""The runbooks, for the links in notifications to work with no internet."""

from aiohttp import web
from markdown_it import MarkdownIt

from prefixwatch.alerts.rules import RULES
from prefixwatch.dashboards.html import render


def add_runbooks(app: web.Application) -> None:
    rules = {rule.slug: rule for rule in RULES}

    async def show(request: web.Request) -> web.Response:
        if not (rule := rules.get(request.match_info["slug"])):
            raise web.HTTPNotFound(text=f"The runbooks are: {', '.join(rules)}.")
        body = MarkdownIt().enable("table").render(rule.runbook)
        page = render("runbook.html", name=rule.name, body=body)
        return web.Response(text=page, content_type="text/html")

    app.add_routes([web.get("/runbooks/{slug}", show)])
