"""How the analysis looks up other exchanges, wherever they are kept."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Protocol

from prefixwatch.core.exchange import Exchange

MAX_MATCHES = 16
"""A link that more exchanges share is ambiguous, so a pool need return only one over this."""


class By(IntEnum):
    """The numbers are stored with awaited lookups."""

    REPLY = 1
    """The value is among `reply_links`."""
    PREVIOUS = 2
    """The value is `previous_link`."""
    KEY = 3
    """The value is `key`: every sighting of one request."""


class Pool(Protocol):
    def fetch(
        self, by: By, values: Collection[int], outline: bool
    ) -> Mapping[int, Sequence[Exchange]]:
        """The exchanges for each value that has any, in any order, each sighting once.

        With `outline`, PROMPT_FIELDS may be left empty. By.REPLY may stop at MAX_MATCHES + 1
        exchanges a value. May block, and raises what its storage raises.
        """
        ...


class MemoryPool:
    def __init__(self, exchanges: Iterable[Exchange] = ()) -> None:
        self._index: dict[By, dict[int, list[Exchange]]] = {by: defaultdict(list) for by in By}
        for exchange in exchanges:
            self.add(exchange)

    def add(self, exchange: Exchange) -> None:
        self._index[By.KEY][exchange.key].append(exchange)
        self._index[By.PREVIOUS][exchange.previous_link].append(exchange)
        for link in exchange.reply_links:
            self._index[By.REPLY][link].append(exchange)

    def fetch(
        self, by: By, values: Collection[int], outline: bool
    ) -> Mapping[int, Sequence[Exchange]]:
        index = self._index[by]
        return {value: index[value] for value in values if value in index}
