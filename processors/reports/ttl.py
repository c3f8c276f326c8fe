"""Whether each service's cache would cost less with the five-minute or the one-hour TTL."""

from collections import defaultdict
from collections.abc import Mapping

from prefixwatch.processors.prices.rates import Rates
from prefixwatch.processors.prices.totals import dollars, share
from prefixwatch.processors.reports.deploys import Deploy, Key
from prefixwatch.processors.reports.model import TtlAdvice
from prefixwatch.processors.reports.sample import Sample

_Part = tuple[Deploy, Rates, Sample | None]


def ttl_advice(deploys: Mapping[Key, Deploy], samples: Mapping[Key, Sample]) -> list[TtlAdvice]:
    """For each service that writes to the cache at a known price. The largest difference first."""
    services: dict[str, list[_Part]] = defaultdict(list)
    for key, deploy in deploys.items():
        if deploy.rates and deploy.written_5m + deploy.written_1h:
            services[key[0]].append((deploy, deploy.rates, samples.get(key)))
    advice = filter(None, (_advise(service, parts) for service, parts in services.items()))
    return sorted(advice, key=lambda each: (-each.difference_usd, each.service))


def _advise(service: str, parts: list[_Part]) -> TtlAdvice | None:
    seen = [sample for _, _, sample in parts if sample]
    gaps = sum(sample.gaps for sample in seen)
    uses_5m = any(deploy.written_5m for deploy, _, _ in parts)
    uses_1h = any(deploy.written_1h for deploy, _, _ in parts)
    # What the longer TTL saved leaves no miss to count, so only gaps can show it.
    if uses_1h and (not seen or gaps < sum(sample.later_turns for sample in seen) / 2):
        return None
    short, long = (sum(costs) for costs in zip(*(_costs(*part) for part in parts), strict=True))
    return TtlAdvice(
        service=service,
        current="mixed" if uses_5m and uses_1h else "1h" if uses_1h else "5m",
        cheaper="1h" if long < short else "5m",
        cost_5m_usd=dollars(short),
        cost_1h_usd=dollars(long),
        difference_usd=dollars(abs(short - long)),
        gaps_5m_to_1h=share(sum(sample.long_gaps for sample in seen), gaps),
    )


def _costs(deploy: Deploy, rates: Rates, seen: Sample | None) -> tuple[float, float]:
    """With every breakpoint at five minutes, and at one hour."""
    kept, lost = 0.0, float(deploy.expired)
    if seen:
        scale = deploy.prompt / seen.prompt_tokens
        turns = seen.turns_kept_by_1h * share(seen.later_turns, seen.gaps)
        kept = scale * (turns + seen.heads_kept_by_1h) if deploy.written_1h else 0
        lost += scale * seen.heads_lost_by_5m
    written = deploy.written_5m + deploy.written_1h
    kept, lost = min(kept, deploy.read), min(lost, written)
    return (
        (deploy.read - kept) * rates.cache_read + (written + kept) * rates.cache_write_5m,
        (deploy.read + lost) * rates.cache_read + (written - lost) * rates.cache_write_1h,
    )
