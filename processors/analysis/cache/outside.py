"""What a plan would cost the requests that continue a lot's conversations outside the lot.

They may be on the next day, in another service or on another version, or may not have come yet.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from math import fsum
from typing import NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.cache.causes import FIVE_MINUTES, HOUR
from prefixwatch.processors.analysis.cache.plans import Plan
from prefixwatch.processors.analysis.cache.replay import Paid
from prefixwatch.processors.analysis.cache.sent import Sent
from prefixwatch.processors.prices.passes import top_level


class Later(NamedTuple):
    """What is known of the traffic after some replies."""

    successors: Iterable[Exchange]
    """The requests that continue them, in any service."""
    seen_until: float
    """In seconds. A successor that began after this may not be known yet."""


FindLater = Callable[[Collection[int]], Later]
"""Takes reply links."""


class Outside:
    def __init__(self, requests: Sequence[Sent], find_later: FindLater) -> None:
        continued = {sent.exchange.previous_link for sent in requests}
        last_turns = {
            at: sent
            for at, sent in enumerate(requests)
            if sent.used.cached and continued.isdisjoint(sent.exchange.reply_links)
        }
        by_link = {
            link: at for at, sent in last_turns.items() for link in sent.exchange.reply_links
        }
        later = find_later(by_link.keys())
        self._requests = requests
        # A request may have been sighted more than once.
        successors = {each.key: each for each in later.successors}.values()
        self._readers = [(by_link[each.previous_link], each) for each in successors]
        answered = {at for at, _ in self._readers}
        end = max(later.seen_until, requests[-1].began)
        self._under_way = [
            at
            for at, sent in last_turns.items()
            if at not in answered
            and sent.began
            and sent.began + max(sent.marks.values(), default=0) > end
        ]

    def loss(self, plan: Plan, paid: Sequence[Paid]) -> float:
        """In dollars, for the tokens that they would have to write instead of reading."""
        lost = []
        for at, reader in self._readers:
            sent = self._requests[at]
            is_late = FIVE_MINUTES < reader.time_ns / 1e9 - sent.began <= HOUR
            left = 0 if plan.shortens and is_late else sent.prompt - paid[at].uncached
            lost.append((sent, top_level(reader).cache_read - left))
        if plan.removes:
            for at in self._under_way:
                sent = self._requests[at]
                lost.append((sent, paid[at].uncached - sent.used.input))
        return fsum(
            max(tokens, 0) * (sent.rates.cache_write_5m - sent.rates.cache_read)
            for sent, tokens in lost
        )
