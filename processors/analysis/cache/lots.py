"""Sorts a deploy's requests into lots, each of which is replayed together and gets one plan."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from prefixwatch.core.exchange import Exchange


def lots(exchanges: Sequence[Exchange]) -> Iterable[list[Exchange]]:
    """A lot is the requests of one call site, in the order given.

    Call sites that continue each other's conversations, or send the same `tools` and `system`, are
    one lot. They read what the others write, so a change to one alone could raise the bill.
    """
    joined: dict[Hashable, Hashable] = {}

    def root(sender: Hashable) -> Hashable:
        while (parent := joined.get(sender, sender)) != sender:
            # Pointing at the grandparent keeps later walks short.
            joined[sender] = joined.get(parent, parent)
            sender = parent
        return sender

    senders = list(map(_sender, exchanges))
    first: dict[Hashable, Hashable] = {}
    for exchange, sender in zip(exchanges, senders, strict=True):
        for shared in _shared(exchange):
            other = first.setdefault((_cache(exchange), shared), sender)
            if other != sender:
                joined[root(sender)] = root(other)
    found = defaultdict(list)
    for exchange, sender in zip(exchanges, senders, strict=True):
        found[root(sender)].append(exchange)
    return found.values()


def _cache(exchange: Exchange) -> Hashable:
    """Requests with no time cannot be set in order with those that have one."""
    return exchange.provider, exchange.time_ns > 0


def _sender(exchange: Exchange) -> Hashable:
    """One call site may run several agents, and a capture names none, so tools tell them apart."""
    return exchange.call_site, min(exchange.tool_names.split(",")), _cache(exchange)


def _shared(exchange: Exchange) -> Iterator[Hashable]:
    yield exchange.conversation
    if exchange.tools or exchange.system:
        yield exchange.tool_names, exchange.system_lines
