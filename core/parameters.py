"""Reads the parameters of a question to the API, the page or a command."""

from collections.abc import Mapping
from datetime import datetime

from prefixwatch.core.errors import BadRequest
from prefixwatch.core.times import parse_time


def accept(given: Mapping[str, str], *known: str) -> None:
    """Refuses a parameter that would otherwise be ignored."""
    if unknown := sorted(given.keys() - set(known)):
        advice = f"Use {', '.join(known)}." if known else "This takes none."
        raise BadRequest(f"Unknown parameter {unknown[0]!r}. {advice}")


def number(given: Mapping[str, str], name: str, default: int, allowed: range) -> int:
    text = given.get(name, str(default))
    if not (text.isdecimal() and len(text) < 19 and int(text) in allowed):
        raise BadRequest(f"{name} should be a number from {allowed[0]} to {allowed[-1]}.")
    return int(text)


def time_range(given: Mapping[str, str]) -> tuple[datetime | None, datetime | None]:
    """`since` and `until`, each None if it is not given."""
    try:
        since, until = (parse_time(given[n]) if n in given else None for n in ("since", "until"))
    except (ValueError, OverflowError) as error:
        raise BadRequest(f"Bad time: {error}.") from error
    if since and until and since >= until:
        raise BadRequest("The range is empty: since must be earlier than until.")
    return since, until
