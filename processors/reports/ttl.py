"""Whether each service's cache would cost less with the five-minute or the one-hour TTL."""

from collections import defaultdict
from collections.abc import Iterable

from prefixwatch.processors.analysis.cache.cells import Cell, Sums, total
from prefixwatch.processors.prices.totals import dollars, share
from prefixwatch.processors.reports.model import TtlAdvice


def ttl_advice(cells: Iterable[Cell]) -> list[TtlAdvice]:
    """For each service that writes to the cache at a known price. The largest difference first."""
    services: dict[str, list[Sums]] = defaultdict(list)
    for cell in cells:
        services[cell.service].append(cell.sums)
    totals = {service: total(sums) for service, sums in services.items()}
    advice = [
        _advise(name, sums) for name, sums in totals.items() if sums.written_5m + sums.written_1h
    ]
    return sorted(advice, key=lambda each: (-each.difference_usd, each.service))


def _advise(service: str, sums: Sums) -> TtlAdvice:
    short, long = sums.cost_5m_usd, sums.cost_1h_usd
    return TtlAdvice(
        service=service,
        current="5m" if not sums.written_1h else "mixed" if sums.written_5m else "1h",
        cheaper="1h" if long < short else "5m",
        cost_5m_usd=dollars(short),
        cost_1h_usd=dollars(long),
        difference_usd=dollars(abs(short - long)),
        gaps_5m_to_1h=share(sums.long_gaps, sums.gaps),
    )
