"""What a report is asked for. The user's values reach ClickHouse only as parameters."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from prefixwatch.core.dimensions import COARSE, LABELS, NAMES
from prefixwatch.core.times import parse_time
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS

DEFAULT_LIMIT, MAX_LIMIT, MAX_DIMENSIONS = 10_000, 1_000_000, 12
TAG = "tag:"

_CONVERSATION = "if(conversation_id != '', conversation_id, lower(hex(conversation)))"
DIMENSIONS = {
    **{name: name for name in NAMES},
    "cause": "cause",
    "day": "toDate(time)",
    "conversation": _CONVERSATION,
    "tags": "arrayStringConcat(tags, ',')",
}
FILTERS = {name: f"{DIMENSIONS[name]} = {{{name}:String}}" for name in (*NAMES, "conversation")} | {
    "tag": "has(tags, {tag:String})"
}
_PARAMETERS = ("since", "until", "by", "before", "after", "limit", *FILTERS)
_FINE = {*LABELS, "tag", "conversation"} - {*COARSE}
_LAST_SECOND = 2**32 - 1


class BadQuery(ValueError):
    pass


@dataclass(frozen=True)
class Query:
    since: datetime | None = None
    until: datetime | None = None
    """Both lie on a bucket's edge, and `until` is not included."""
    by: tuple[str, ...] = ("service",)
    filters: dict[str, str] = field(default_factory=dict)
    compare: tuple[str, str] | None = None
    limit: int = DEFAULT_LIMIT

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> Self:
        """From the parameters of /api/report. Raises BadQuery."""
        if unknown := sorted(given.keys() - set(_PARAMETERS)):
            raise BadQuery(f"Unknown parameter {unknown[0]!r}. Use {', '.join(_PARAMETERS)}.")
        since, until = _edge(given.get("since"), 0), _edge(given.get("until"), BUCKET_SECONDS - 1)
        if since and until and since >= until:
            raise BadQuery("The range is empty: since must be earlier than until.")
        if ("before" in given) != ("after" in given):
            raise BadQuery("A comparison needs two versions: before and after.")
        if "=" not in given.get("tag", "="):
            raise BadQuery("Give a tag as NAME=VALUE.")
        limit = given.get("limit", str(DEFAULT_LIMIT))
        if not (limit.isdecimal() and len(limit) < 10 and 1 <= int(limit) <= MAX_LIMIT):
            raise BadQuery(f"The limit should be a number from 1 to {MAX_LIMIT}.")
        compare = (given["before"], given["after"]) if "before" in given else None
        filters = {name: given[name] for name in FILTERS if name in given}
        by = _dimensions(given.get("by", "service,version" if compare else "service"))
        return cls(since, until, by, filters, compare, int(limit))

    @property
    def scope(self) -> str:
        """The filters, as a condition on any view of requests or misses."""
        versions = ["version IN ({before:String}, {after:String})"] if self.compare else []
        return " AND ".join([*(FILTERS[name] for name in self.filters), *versions]) or "true"

    @property
    def period(self) -> str:
        since = int(self.since.timestamp()) if self.since else 0
        until = int(self.until.timestamp()) if self.until else _LAST_SECOND
        return f"time >= toDateTime({since}, 'UTC') AND time < toDateTime({until}, 'UTC')"

    @property
    def where(self) -> str:
        return f"{self.period} AND {self.scope}"

    @property
    def parameters(self) -> dict[str, Any]:
        tags = {f"tag{at}": f"{name.removeprefix(TAG)}=" for at, name in enumerate(self.by)}
        versions = dict(zip(("before", "after"), self.compare or (), strict=False))
        return self.filters | tags | versions

    def needs_labels(self, dimensions: Collection[str] = ()) -> bool:
        """Whether the filters or these dimensions need more than the smallest sums have."""
        return any(name in _FINE or name.startswith(TAG) for name in (*self.filters, *dimensions))

    def expression(self, dimension: str) -> str:
        if not dimension.startswith(TAG):
            return DIMENSIONS[dimension]
        name = f"{{tag{self.by.index(dimension)}:String}}"
        return f"substring(arrayFirst(tag -> startsWith(tag, {name}), tags), length({name}) + 1)"


def _dimensions(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    for name in names:
        if name not in DIMENSIONS and not (name.startswith(TAG) and name != TAG):
            raise BadQuery(f"Cannot group by {name!r}. Use {', '.join(DIMENSIONS)} or {TAG}NAME.")
    if len(names) > MAX_DIMENSIONS:
        raise BadQuery(f"Group by at most {MAX_DIMENSIONS} things.")
    return names


def _edge(text: str | None, slack: int) -> datetime | None:
    if text is None:
        return None
    try:
        seconds = int(parse_time(text).timestamp()) + slack
    except (ValueError, OverflowError) as error:
        raise BadQuery(f"Bad time: {error}.") from error
    seconds = min(max(seconds, 0), _LAST_SECOND)
    return datetime.fromtimestamp(seconds - seconds % BUCKET_SECONDS, UTC)
