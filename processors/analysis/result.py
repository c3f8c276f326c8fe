"""What the analysis says of one request."""

from dataclasses import dataclass, field

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import CacheMiss, Mismatch, RequestWarning
from prefixwatch.processors.analysis.lookup.pool import By


@dataclass(slots=True)
class Findings:
    """Replaces whatever was found for `exchange.key` before, also when it is empty."""

    exchange: Exchange
    """The sighting that stands for the request."""
    mismatches: list[Mismatch] = field(default_factory=list)
    warnings: list[RequestWarning] = field(default_factory=list)
    cache_miss: CacheMiss | None = None
    stale: bool = False
    """It has failing blocks that its successors will resend, so those must be analysed too."""
    awaits: set[tuple[By, int]] = field(default_factory=set)
    """Analyse the request again when another exchange arrives that matches one of these."""

    @property
    def all(self) -> list[Mismatch | RequestWarning | CacheMiss]:
        return [*self.mismatches, *self.warnings, *([self.cache_miss] if self.cache_miss else [])]
