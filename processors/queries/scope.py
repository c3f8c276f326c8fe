"""The range and filters of a question. The user's values reach ClickHouse only as parameters."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from prefixwatch.core import dimensions
from prefixwatch.core.parameters import accept, time_range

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
        return cls(*time_range(given), {name: given[name] for name in filters if name in given})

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


def microseconds(time: datetime) -> int:
    """Kept within the years that ClickHouse can compare."""
    return min(max(round(time.timestamp() * 1e6), 0), _LAST_MICROSECOND)
