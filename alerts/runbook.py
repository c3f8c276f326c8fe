"""Each rule's runbook, from runbooks/, and the pages that show them."""

from importlib.resources import files

from aiohttp import web
from markdown_it import MarkdownIt

from prefixwatch.alerts.rule import Rule
from prefixwatch.alerts.rules import RULES

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · prefixwatch</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 16px/1.5 system-ui; max-width: 48rem; margin: 2rem auto; padding: 0 1rem }}
code {{ background: #8882; border-radius: 4px; padding: .1em .3em; font-size: .9em }}
table {{ border-collapse: collapse }}
th, td {{ border-bottom: 1px solid #8884; padding: .4em 1em .4em 0; text-align: left }}
</style>
<a href="../">prefixwatch</a>
{body}</html>
"""


def runbook(rule: Rule) -> str:
    """In Markdown."""
    return (files(__package__) / "runbooks" / f"{rule.slug}.md").read_text("utf-8")


def add_runbooks(app: web.Application) -> None:
    rules = {rule.slug: rule for rule in RULES}

    async def show(request: web.Request) -> web.Response:
        if not (rule := rules.get(request.match_info["slug"])):
            raise web.HTTPNotFound(text=f"The runbooks are: {', '.join(rules)}.")
        body = MarkdownIt().enable("table").render(runbook(rule))
        return web.Response(text=_PAGE.format(title=rule.name, body=body), content_type="text/html")

    app.add_routes([web.get("/runbooks/{slug}", show)])
