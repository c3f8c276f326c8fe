"""Resolves, reopens and snoozes. core/server/access.py has refused other sites' forms by now."""

from datetime import UTC, datetime

from aiohttp import web

from prefixwatch.core.errors import BadRequest
from prefixwatch.core.times import parse_time
from prefixwatch.dashboards.page.visit import Visit
from prefixwatch.processors.queries.actions import end_snoozes, reopen, resolve, snooze
from prefixwatch.processors.queries.problems import problem_state
from prefixwatch.processors.store.database import Database

_MOST_AT_ONCE = 100


def act(visit: Visit) -> web.Response:
    """Then it sends the reader back to the screen that had the form, which says what was done."""
    form, database = visit.form, visit.database
    ids = [visit.id] if visit.id else form.getall("problem", [])
    if not 0 < len(ids) <= _MOST_AT_ONCE:
        raise BadRequest(f"Tick from 1 to {_MOST_AT_ONCE} problems first.")
    action = "snooze" if "until" in form else form.get("action", "")
    for id in ids:
        match action:
            case "resolve":
                resolve(database, id, form.get("version", "").strip())
            case "reopen":
                reopen(database, id)
            case "snooze":
                snooze(database, id, _future(form["until"]))
            case "wake":
                _wake(database, id)
            case _:
                raise BadRequest("The action should be resolve, reopen, snooze or wake.")
    page = visit.selection.given.get("page")
    raise web.HTTPSeeOther(visit.selection.link(done=action, page=page))


def _wake(database: Database, problem: str) -> None:
    end_snoozes(database, problem)
    database.catch_up()
    if problem_state(database, problem)["state"] == "snoozed":
        raise BadRequest(
            f"{problem} is still snoozed, by a snooze of labels that may cover other problems too. "
            "`prefixwatch snooze` lists them, and ends one with --end."
        )


def _future(text: str) -> datetime:
    try:
        until = parse_time(text, ahead=True)
    except ValueError as error:
        raise BadRequest(f"Cannot snooze: {error}.") from error
    if until <= datetime.now(UTC):
        raise BadRequest("Cannot snooze until a time that has passed.")
    return until
