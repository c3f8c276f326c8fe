"""The range and filters of a question. The user's values reach ClickHouse only as parameters."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from prefixwatch.core import dimensions
from prefixwatch.core.times import parse_time
from prefixwatch.processors.queries.problem_model import BadRequest

FILTERS = (*dimensions.NAMES, "conversation", "kind", "cause", "place", "outcome")
"""Columns of the view `failures`."""

_LAST_MICROSECOND = (2**32 - 1) * 10**6


@dataclass(frozen=True)
class Scope:
    since: datetime | None = None
    until: datetime | None = None
    """It is not included."""
    filters: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(
        cls, given: Mapping[str, str], *others: str, filters: Collection[str] = FILTERS
    ) -> Self:
        """`others` are the parameters that the caller reads itself. Raises BadRequest."""
        accept(given, "since", "until", *filters, *others)
        since, until = _time(given.get("since")), _time(given.get("until"))
        if since and until and since >= until:
            raise BadRequest("The range is empty: since must be earlier than until.")
        return cls(since, until, {name: given[name] for name in filters if name in given})

    def period(self, rounding: int = 0) -> str:
        """A condition on `time`. With `rounding`, the start moves back to a multiple of it."""
        conditions = []
        if self.since:
            start = microseconds(self.since)
            start -= start % (rounding * 10**6 or 1)
            conditions.append(f"time >= fromUnixTimestamp64Micro({start})")
        if self.until:
            conditions.append(f"time < fromUnixTimestamp64Micro({microseconds(self.until)})")
        return " AND ".join(conditions) or "true"

    def matching(self, names: Collection[str] | None = None) -> str:
        """A condition for the filters, or for those with these names. Pass `filters` with it."""
        used = [name for name in self.filters if names is None or name in names]
        return " AND ".join(f"{name} = {{{name}:String}}" for name in used) or "true"

    @property
    def where(self) -> str:
        return f"{self.period()} AND {self.matching()}"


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


def microseconds(time: datetime) -> int:
    """Kept within the years that ClickHouse can compare."""
    return min(max(round(time.timestamp() * 1e6), 0), _LAST_MICROSECOND)


def _time(text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_time(text)
    except (ValueError, OverflowError) as error:
        raise BadRequest(f"Bad time: {error}.") from error
