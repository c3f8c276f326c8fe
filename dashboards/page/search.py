"""The one search field. A single match opens at once."""

from typing import get_args

from aiohttp import web

from prefixwatch.core.causes import Cause, MissCause, WarningKind
from prefixwatch.dashboards.links import conversation_url, incident_url, problem_url
from prefixwatch.dashboards.page.selection import ALL_TIME, Selection
from prefixwatch.dashboards.page.visit import Visit
from prefixwatch.processors.queries.search import MAX_HITS, Hit, search

PARAMETERS = ("q",)

_VOCABULARY = {"cause": (*get_args(Cause), *get_args(MissCause)), "kind": get_args(WarningKind)}


def show(visit: Visit) -> web.Response:
    text = visit.selection.given.get("q", "").strip()
    hits = search(visit.database, text) + [
        Hit(kind="label", id=text, dimension=name)
        for name, words in _VOCABULARY.items()
        if text in words
    ]
    links = [_link(hit, visit.selection) for hit in hits]
    if len(links) == 1:
        raise web.HTTPFound(links[0])
    return visit.render(
        "search.html",
        200 if hits or not text else 404,
        text=text,
        hits=list(zip(hits, links, strict=True)),
        most=MAX_HITS,
    )


def _link(hit: Hit, selection: Selection) -> str:
    match hit.kind:
        case "problem":
            return problem_url(hit.id)
        case "incident":
            return incident_url(hit.id)
        case "request" if hit.incident:
            return incident_url(hit.incident, hit.id)
        case "request":
            return conversation_url(hit.conversation, hit.id)
        case "conversation":
            return conversation_url(hit.id)
        case "label":
            return selection.link_to("/", since=ALL_TIME, state="all", **{hit.dimension: hit.id})
