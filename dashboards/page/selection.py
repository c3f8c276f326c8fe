"""The time range and the filters that an address asks for, and the links that change them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self
from urllib.parse import urlencode

from prefixwatch.core.dimensions import NAMES
from prefixwatch.processors.reports.query import Query

ALL_TIME = "all"
_SHARED = ("since", "until", *NAMES)
"""These follow the reader from one screen to the next."""
_ONCE = ("done", "verify")
"""These ask for a message, which no link should repeat."""
_RECENT = {"1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}

Range = dict[str, str | None]


@dataclass(frozen=True)
class Selection:
    path: str
    given: dict[str, str]
    """The parameters that this screen takes, without the empty ones that forms send."""
    ignored: list[str]
    """The names of the others. The screen says that it did not apply them."""
    since: str
    query: Query

    @classmethod
    def parse(
        cls,
        path: str,
        parameters: Mapping[str, str],
        own: Collection[str],
        default_since: str | None,
    ) -> Self:
        """`own` are the screen's parameters beside the shared ones. Raises BadRequest.

        With no `default_since`, the screen shows one thing whole, and takes no range or filter.
        """
        taken = (*_SHARED, *own) if default_since else own
        filled = {name: value for name, value in parameters.items() if value}
        given = {name: value for name, value in filled.items() if name in taken}
        since = given.get("since", ALL_TIME if "until" in given else default_since or ALL_TIME)
        shared = {name: value for name, value in given.items() if name in _SHARED}
        shared = {**shared, "since": since}
        if since == ALL_TIME:
            del shared["since"]
        return cls(path, given, sorted(filled.keys() - given.keys()), since, Query.parse(shared))

    @property
    def parameters(self) -> dict[str, str]:
        """The range and the dimensions' filters, as every query takes them."""
        edges = {"since": self.query.since, "until": self.query.until}
        times = {name: time.isoformat() for name, time in edges.items() if time}
        return times | self.query.filters

    @property
    def ranges(self) -> dict[str, Range]:
        this_month = datetime.now(UTC).date().replace(day=1)
        last_month = (this_month - timedelta(days=1)).replace(day=1)
        return {
            **{label: {"since": since, "until": None} for since, label in _RECENT.items()},
            "This month": {"since": str(this_month), "until": None},
            "Last month": {"since": str(last_month), "until": str(this_month)},
            "All time": {"since": ALL_TIME, "until": None},
        }

    @property
    def range_name(self) -> str:
        chosen = {"since": self.since, "until": self.given.get("until")}
        return next((name for name, r in self.ranges.items() if r == chosen), "Custom range")

    def changed(self, **changes: object) -> dict[str, str]:
        """This screen's parameters with these changes. A list starts again at its first page."""
        kept = {
            name: value
            for name, value in self.given.items()
            if not name.endswith("page") and name not in _ONCE
        }
        return {name: str(value) for name, value in (kept | changes).items() if value}

    def link(self, **changes: object) -> str:
        """To this screen. A parameter that is set to None is left out."""
        return _address(self.path, self.changed(**changes))

    def link_to(self, path: str, /, **changes: object) -> str:
        """To another screen, with the range and filters that the address gave."""
        shared = {name: value for name, value in self.given.items() if name in _SHARED}
        return _address(path, {k: str(v) for k, v in (shared | changes).items() if v})


def _address(path: str, parameters: Mapping[str, str]) -> str:
    return f"{path}?{urlencode(parameters)}" if parameters else path
