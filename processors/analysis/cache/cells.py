"""What the replay says of a request. Cells add up, so the pipeline can store their sums."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct


class Sums(NamedTuple):
    # Of an opportunity
    requests: float = 0
    unpriced: float = 0
    tokens: float = 0
    """Those that it turns into reads or, if it reads no more, the writes that it makes cheaper."""
    saving_usd: float = 0
    variance: float = 0
    """Of `saving_usd`, from sampling."""
    further_usd: float = 0
    """The part of `saving_usd` that no cache miss has claimed."""
    further_tokens: float = 0
    """Likewise, of the tokens that it turns into reads."""
    cost_usd: float = 0
    """For `resumed_cold`: what the rewriting cost."""

    # Of all requests
    all_requests: float = 0
    sampled_requests: float = 0
    """Its ratio to `all_requests` is the sample's share, which undoes the scaling."""
    replayed_tokens: float = 0
    cost_5m_usd: float = 0
    cost_1h_usd: float = 0
    written_5m: float = 0
    written_1h: float = 0
    gaps: float = 0
    long_gaps: float = 0

    # Of the sampled turns that sent thinking back
    dropped_turns: float = 0
    dropped_output: float = 0
    dropped_seconds: float = 0
    healthy_turns: float = 0
    healthy_output: float = 0
    healthy_seconds: float = 0


SCALED = (
    *("requests", "unpriced", "tokens", "saving_usd", "further_usd", "further_tokens", "cost_usd"),
    *("replayed_tokens", "cost_5m_usd", "cost_1h_usd", "written_5m", "written_1h"),
    *("gaps", "long_gaps"),
)
"""The fields of Sums in which a sampled request stands for others too."""


def total(sums: Iterable[Sums]) -> Sums:
    return Sums(*map(sum, zip(*sums, strict=True)))


class Cell(Struct, kw_only=True, gc=False):
    """One request, or the sum of many with the example that saves most."""

    service: str
    environment: str
    version: str
    model: str
    call_site: str
    """Of an opportunity, every call site that has to change."""
    key: int = 0
    """The request's. A stored sum has none."""
    request_id: str
    kind: str = ""
    """Empty if it is part of no opportunity."""
    detail: str = ""
    fix: str = ""
    sums: Sums
