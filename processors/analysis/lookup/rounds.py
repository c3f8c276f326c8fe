"""Runs steps side by side, so that one fetch from the pool serves the lookups of many."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.lookup.links import Lookup, Step
from prefixwatch.processors.analysis.lookup.pool import By, Pool

T = TypeVar("T")

MOST_WAITING_CHARS = 4_000_000
"""Steps that wait hold decoded fingerprints, so their total size is bounded."""


class _Waiting(NamedTuple, Generic[T]):
    step: Step[T]
    lookup: Lookup


class Rounds(Generic[T]):
    """A step goes on for as long as its lookups have been made before. Then it waits for a round.

    Finishing one step before starting the next is about a quarter faster than taking turns, since
    its data stays in the processor's cache.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._known: dict[tuple[By, bool], dict[int, Sequence[Exchange]]] = defaultdict(dict)
        self._waiting: list[_Waiting[T]] = []
        self._waiting_chars = 0
        self.results: list[T] = []
        """In the order in which their steps ended."""

    def load(self, lookups: Iterable[Lookup]) -> None:
        wanted: dict[tuple[By, bool], set[int]] = defaultdict(set)
        for by, values, outline in lookups:
            wanted[by, outline].update(values)
        # A whole exchange also answers a lookup of its outline, so whole ones are fetched first.
        for (by, outline), values in sorted(wanted.items()):
            known = self._known[by, outline]
            if missing := {value for value in values if value not in known}:
                found = {**dict.fromkeys(missing, ()), **self._pool.fetch(by, missing, outline)}
                known.update(found)
                if not outline:
                    self._known[by, True].update(found)

    def start(self, step: Step[T], chars: int = 0) -> None:
        """`chars` is the size of the fingerprints that the step will decode."""
        if not self._advance(step, None):
            self._waiting_chars += chars
            if self._waiting_chars > MOST_WAITING_CHARS:
                self.finish()

    def finish(self) -> None:
        """Runs every step that has been started to its end."""
        while waiting := self._waiting:
            self._waiting = []
            self.load(lookup for _, lookup in waiting)
            for step, lookup in waiting:
                self._advance(step, lookup)
        self._waiting_chars = 0

    def _advance(self, step: Step[T], loaded: Lookup | None) -> bool:
        """True if the step has ended."""
        try:
            lookup = step.send(self._known[loaded.by, loaded.outline]) if loaded else next(step)
            while True:
                known = self._known[lookup.by, lookup.outline]
                if not all(map(known.__contains__, lookup.values)):
                    self._waiting.append(_Waiting(step, lookup))
                    return False
                lookup = step.send(known)
        except StopIteration as stop:
            self.results.append(stop.value)
            return True


def run(step: Step[T], pool: Pool) -> T:
    rounds = Rounds[T](pool)
    rounds.start(step)
    rounds.finish()
    return rounds.results[0]
