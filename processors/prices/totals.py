"""The totals of requests at hand. A report gets the same from ClickHouse."""

from collections.abc import Iterable, Sequence
from math import fsum
from typing import NamedTuple

from msgspec import Struct

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import CacheMiss
from prefixwatch.processors.prices.avoidable import is_avoidable
from prefixwatch.processors.prices.passes import passes, price_day
from prefixwatch.processors.prices.rates import rates_for


class Known(NamedTuple):
    """Dollars as people must see them: None, and not zero, where nothing has a price."""

    cost_usd: float | None
    wasted_usd: float | None
    avoidable_usd: float | None


class Totals(Struct, kw_only=True):
    requests: int = 0
    cost_usd: float = 0.0
    """Leaves out the tokens of models with no price."""
    wasted_usd: float = 0.0
    avoidable_usd: float = 0.0
    """Waste that a fix would save, and opportunities, with no token counted twice."""
    unpriced_requests: int = 0
    unpriced_misses: int = 0
    """Their waste is not known, and is left out of `wasted_usd`."""
    cache_hit_rate: float = 0.0
    reachable_hit_rate: float = 0.0
    """The hit rate with every avoidable miss ended and every opportunity taken."""

    @property
    def known(self) -> Known:
        no_cost = self.unpriced_requests > 0 and not self.cost_usd
        no_waste = no_cost or (self.unpriced_misses > 0 and not self.wasted_usd)
        return Known(
            None if no_cost else self.cost_usd,
            None if no_waste else self.wasted_usd,
            None if no_waste and not self.avoidable_usd else self.avoidable_usd,
        )


def dollars(amount: float) -> float:
    """Drops the noise that the order of a sum leaves."""
    return round(amount, 9)


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def covered(part: float, whole: float) -> float:
    """The share that an estimate covers. With nothing to cover, it is whole."""
    return round(min(part / whole, 1), 6) if whole else 1.0


def totals_of(exchanges: Iterable[Exchange], misses: Sequence[CacheMiss]) -> Totals:
    return Bills(exchanges).totals(misses)


class Bills:
    """Of several sightings of a request, the one nearest the API counts."""

    def __init__(self, exchanges: Iterable[Exchange] = ()) -> None:
        self._counted: dict[int, Bill] = {}
        for exchange in exchanges:
            self.add(exchange)

    def add(self, exchange: Exchange) -> None:
        if exchange.operation == "generate":
            request, other = bill(exchange), self._counted.get(exchange.key)
            self._counted[exchange.key] = max(request, other) if other else request

    def totals(
        self, misses: Sequence[CacheMiss], further_usd: float = 0.0, further_tokens: float = 0.0
    ) -> Totals:
        """The last two are what opportunities save and read beyond the misses."""
        requests = self._counted.values()
        read, prompt = sum(r.read for r in requests), sum(r.prompt for r in requests)
        wasted = fsum(miss.wasted_usd or 0 for miss in misses)
        avoidable = [miss for miss in misses if is_avoidable(miss.cause, miss.edit, miss.also)]
        reachable = read + sum(miss.missed_tokens for miss in avoidable) + round(further_tokens)
        return Totals(
            requests=len(requests),
            cost_usd=dollars(fsum(request.cost for request in requests)),
            wasted_usd=dollars(wasted),
            avoidable_usd=dollars(fsum(miss.wasted_usd or 0 for miss in avoidable) + further_usd),
            unpriced_requests=sum(request.unpriced for request in requests),
            unpriced_misses=sum(miss.wasted_usd is None for miss in misses),
            cache_hit_rate=share(read, prompt),
            reachable_hit_rate=share(min(reachable, prompt), prompt),
        )


class Bill(Struct, order=True, gc=False):
    rank: tuple[bool, int, str]
    """Of the sightings of a request, the highest counts."""
    cost: float
    unpriced: bool
    read: int
    prompt: int


def bill(exchange: Exchange) -> Bill:
    cost, unpriced, read, prompt = 0.0, False, 0, 0
    for kind, tokens in passes(exchange):
        if any(tokens):
            rates = rates_for(kind, price_day(exchange))
            cost += rates.cost(tokens) if rates else 0
            unpriced |= rates is None
            read += tokens.cache_read
            prompt += tokens.prompt
    rank = exchange.behind_gateway, exchange.time_ns, exchange.span_id
    return Bill(rank, cost, unpriced, read, prompt)
