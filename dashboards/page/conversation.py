"""One conversation, turn by turn."""

from aiohttp import web

from prefixwatch.core.dimensions import NAMES
from prefixwatch.dashboards.page.paging import page_of
from prefixwatch.dashboards.page.visit import NotFound, Visit
from prefixwatch.processors.queries.conversations import describe_conversation

PARAMETERS = ("request", "page")
_TURNS_SHOWN = 100


def show(visit: Visit) -> web.Response:
    """It opens at the turn that `request` names, or else where the conversation broke."""
    if not (conversation := describe_conversation(visit.database, visit.id)):
        raise NotFound(f"No request of the conversation {visit.id} is stored.")
    turns, wanted = conversation.turns, visit.selection.given.get("request")
    chosen = next((turn.number for turn in turns if turn.request_id == wanted), None)
    pages = {turn.number: at // _TURNS_SHOWN + 1 for at, turn in enumerate(turns)}
    first = pages.get(chosen or conversation.broke_at or 0, 1)
    prompts = (t.input_tokens + t.cache_read_tokens + t.cache_write_tokens for t in turns)
    return visit.render(
        "conversation.html",
        conversation=conversation,
        page=page_of(turns, visit.selection, _TURNS_SHOWN, default=first),
        pages=pages,
        chosen=chosen,
        labels={
            name: list(dict.fromkeys(filter(None, (turn.labels[name] for turn in turns))))
            for name in NAMES
        },
        largest_prompt=max(prompts, default=0) or 1,
    )
