"""A report. Field names are the JSON that users get; docs/reports.md explains each."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from prefixwatch.processors.analysis.cache.savings import DroppedThinking, Opportunity, Saving
from prefixwatch.processors.prices.totals import Totals, share


class Measures(Totals, kw_only=True):
    cache_misses: int = 0
    missed_tokens: int = 0
    prompt_tokens: int = 0
    cache_read_tokens: int = 0
    opportunity_tokens: int = 0
    """What opportunities would turn into reads, beyond `missed_tokens`."""
    unavoidable_tokens: int = 0
    """The part of `missed_tokens` that no fix would save."""

    def __post_init__(self) -> None:
        read, prompt = self.cache_read_tokens, self.prompt_tokens
        self.cache_hit_rate = share(read, prompt)
        reachable = read + self.missed_tokens - self.unavoidable_tokens + self.opportunity_tokens
        self.reachable_hit_rate = share(min(reachable, prompt), prompt)


class Group(Measures, kw_only=True):
    group: dict[str, str]
    """Its value for each of `Report.by`. Requests that did not miss have the cause `none`."""


class Period(Measures, kw_only=True):
    start: datetime


class Cause(Struct, kw_only=True):
    cause: str
    cache_misses: int
    missed_tokens: int
    wasted_usd: float | None
    """None where none of the misses has a price."""
    unpriced_misses: int = 0


class Fix(Cause, kw_only=True):
    """The misses of one call site that one change would end."""

    service: str
    edit: str
    parameter: str
    first_changed: str
    """Of the latest miss, as are `detail`, `request_id` and `fix`."""
    detail: str
    request_id: str
    fix: str
    since_version: str
    """The deploy of the first such miss that is stored, even if before the report's range."""
    first_seen: datetime
    last_version: str
    last_seen: datetime
    environment: str = ""
    call_site: str = ""
    model: str = ""


class TtlAdvice(Struct, kw_only=True):
    """What a service's cached tokens would have cost under each TTL."""

    service: str
    current: Literal["5m", "1h", "mixed"]
    cheaper: Literal["5m", "1h"]
    cost_5m_usd: float
    cost_1h_usd: float
    difference_usd: float
    gaps_5m_to_1h: float
    """The share of gaps between turns that only the longer TTL outlasts."""


class PerRequest(Struct, kw_only=True):
    version: str
    requests: int
    cost_usd: float | None
    """None where no request has a price."""
    wasted_usd: float | None
    cache_misses: float
    prompt_tokens: float
    cache_hit_rate: float
    reachable_hit_rate: float
    avoidable_usd: float | None = None
    own_failures: int = 0
    """Requests with a mismatch on a block that this version produced. A count, not a rate."""
    inherited_failures: int = 0
    """The same, where the conversation began on another deploy."""


class Comparison(Struct, kw_only=True):
    service: str
    before: PerRequest
    after: PerRequest


class Report(Struct, kw_only=True):
    totals: Measures
    since: datetime | None = None
    until: datetime | None = None
    filters: dict[str, str] = {}
    by: list[str] = []
    groups: list[Group] = []
    """The dearest first, after any `day`."""
    truncated: bool = False
    """There are more groups than the limit."""
    step_seconds: int = 86400
    timeline: list[Period] = []
    """Oldest first. Periods with no request are left out."""
    savings: list[Saving] = []
    """Misses and opportunities in one list, the most dollars a month first."""
    causes: list[Cause] = []
    fixes: list[Fix] = []
    """The most waste first."""
    opportunities: list[Opportunity] = []
    ttl: list[TtlAdvice] = []
    sampled_share: float = 1.0
    """Of the replayed days' traffic, the part that was read."""
    replayed_share: float = 1.0
    """Of prompt tokens, those that the search for opportunities has covered."""
    dropped_thinking: list[DroppedThinking] = []
    comparison: list[Comparison] = []
    unpriced_models: list[str] = []
