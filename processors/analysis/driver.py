"""Analyses many requests at once, serving their lookups together."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TypeVar

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.binding.verdicts import is_unobserved
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Lookup, Step
from prefixwatch.processors.analysis.lookup.pool import By, Pool
from prefixwatch.processors.analysis.request import analyse_request
from prefixwatch.processors.analysis.result import Findings

T = TypeVar("T")

# Requests in flight hold decoded fingerprints, so their total size is bounded.
_CHUNK_CHARS = 4_000_000


def analyse(
    exchanges: Iterable[Exchange], pool: Pool, planned: Container[int] = ()
) -> list[Findings]:
    """Findings for each request among these whole exchanges, which must be in the pool.

    Stale blocks fail again in requests that only append, which look routine. So where the API
    would not say so, the successors of a stale request are analysed too, except those whose keys
    are `planned` for another call.
    """
    results: dict[int, Findings] = {}
    pending = {exchange.key: exchange for exchange in exchanges}
    while pending:
        found: list[Findings] = []
        for chunk in _chunks(pending.values()):
            histories: dict[int, History] = {}
            found += run([analyse_request(exchange, histories) for exchange in chunk], pool)
        results |= {findings.exchange.key: findings for findings in found}
        links = {link for f in found if f.stale for link in f.exchange.reply_links}
        successors = pool.fetch(By.PREVIOUS, links, outline=True) if links else {}
        pending = {
            successor.key: successor
            for matches in successors.values()
            for successor in matches
            if successor.key not in results
            and successor.key not in planned
            and is_unobserved(successor)
        }
    return list(results.values())


def run(steps: Sequence[Step[T]], pool: Pool) -> list[T]:
    """Advances all steps in rounds, with one fetch a round for each kind of lookup."""
    cache = _Cache(pool)
    results: dict[int, T] = {}
    waiting: dict[int, Lookup | None] = dict.fromkeys(range(len(steps)))
    while waiting:
        cache.load(lookup for lookup in waiting.values() if lookup)
        for index, lookup in list(waiting.items()):
            try:
                step = steps[index]
                waiting[index] = step.send(cache.answers(lookup)) if lookup else next(step)
            except StopIteration as stop:
                results[index] = stop.value
                del waiting[index]
    return [results[index] for index in range(len(steps))]


class _Cache:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._known: dict[tuple[By, bool], dict[int, Sequence[Exchange]]] = defaultdict(dict)

    def load(self, lookups: Iterable[Lookup]) -> None:
        wanted: dict[tuple[By, bool], set[int]] = defaultdict(set)
        for by, values, outline in lookups:
            wanted[by, outline].update(values)
        for (by, outline), values in wanted.items():
            known = self._known[by, outline]
            if missing := {value for value in values if value not in known}:
                known.update(dict.fromkeys(missing, ()))
                known.update(self._pool.fetch(by, missing, outline))

    def answers(self, lookup: Lookup) -> Mapping[int, Sequence[Exchange]]:
        return self._known[lookup.by, lookup.outline]


def _chunks(exchanges: Iterable[Exchange]) -> Iterable[list[Exchange]]:
    chunk, size = [], 0
    for exchange in exchanges:
        chunk.append(exchange)
        size += exchange.length
        if size > _CHUNK_CHARS:
            yield chunk
            chunk, size = [], 0
    yield chunk
