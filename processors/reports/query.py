"""What a report is asked for. The user's values reach ClickHouse only as parameters."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from prefixwatch.core.dimensions import COARSE, CONVERSATION_NAME, LABELS, NAMES
from prefixwatch.core.errors import BadRequest
from prefixwatch.core.parameters import accept, number, time_range
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS

DEFAULT_LIMIT, MAX_LIMIT, MAX_DIMENSIONS = 10_000, 1_000_000, 12
TAG = "tag:"

DIMENSIONS = {
    **{name: name for name in NAMES},
    "cause": "cause",
    "day": "toDate(time)",
    "conversation": CONVERSATION_NAME,
    "tags": "arrayStringConcat(tags, ',')",
}
FILTERS = {name: f"{DIMENSIONS[name]} = {{{name}:String}}" for name in (*NAMES, "conversation")} | {
    "tag": "has(tags, {tag:String})"
}
_PARAMETERS = ("since", "until", "by", "before", "after", "limit", *FILTERS)
_FINE = {*LABELS, "tag", "conversation"} - {*COARSE}
_LAST_SECOND = 2**32 - 1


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
        """From the parameters of /api/report. Raises BadRequest."""
        accept(given, *_PARAMETERS)
        since, until = time_range(given)
        if ("before" in given) != ("after" in given):
            raise BadRequest("A comparison needs two versions: before and after.")
        if "=" not in given.get("tag", "="):
            raise BadRequest("Give a tag as NAME=VALUE.")
        limit = number(given, "limit", DEFAULT_LIMIT, range(1, MAX_LIMIT + 1))
        compare = (given["before"], given["after"]) if "before" in given else None
        filters = {name: given[name] for name in FILTERS if name in given}
        by = _dimensions(given.get("by", "service,version" if compare else "service"))
        return cls(_edge(since, 0), _edge(until, BUCKET_SECONDS - 1), by, filters, compare, limit)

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
            raise BadRequest(f"Cannot group by {name!r}. Use {', '.join(DIMENSIONS)} or {TAG}NAME.")
    if len(names) > MAX_DIMENSIONS:
        raise BadRequest(f"Group by at most {MAX_DIMENSIONS} things.")
    return names


def _edge(time: datetime | None, slack: int) -> datetime | None:
    if time is None:
        return None
    seconds = min(max(int(time.timestamp()) + slack, 0), _LAST_SECOND)
    return datetime.fromtimestamp(seconds - seconds % BUCKET_SECONDS, UTC)
