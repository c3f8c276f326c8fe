"""Runs the analysis on stored requests and saves the results. Running it again does no harm."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from msgspec.structs import replace

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.driver import analyse, likely_lookups
from prefixwatch.processors.analysis.lookup.pool import MAX_MATCHES, By, Pool
from prefixwatch.processors.analysis.result import Findings
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database, chunks
from prefixwatch.processors.store.findings import save_findings
from prefixwatch.processors.store.pool import Memory, StoredPool

BATCH = 2500
"""The queries of a batch cost about 100 ms, however small it is."""
FIRST_BATCHES = (100, 600)
"""They are small, so that the first alert of a bad deploy does not wait for the rest."""
MEMORY_BYTES = 64 * 2**20
"""Exchanges stay in memory, since each turn of an incident is compared with the same ones."""

log = logging.getLogger(__name__)

Awaiting = dict[tuple[By, int], list[Findings]]


class Analyst:
    def __init__(
        self,
        database: Database,
        on_findings: Callable[[], None] = lambda: None,
        on_error: Callable[[], None] = lambda: None,
        final: bool = True,
    ) -> None:
        """On a server, an analysis that is not `final` is quicker, but must be followed by one."""
        self._final = final
        self._database, self._memory = database, Memory()
        self._on_findings, self._on_error = on_findings, on_error

    def analyse(self, keys: Collection[int]) -> None:
        while planned := set(keys):
            keys = self._analyse_batches(self._in_batches(keys), planned)

    def _in_batches(self, keys: Collection[int]) -> list[list[int]]:
        if len(keys) <= sum(FIRST_BATCHES):
            return [list(keys)]
        # A conversation's turns are stored together and are compared with each other.
        ordered = iter(StoredPool(self._database).in_stored_order(keys))
        return [*(list(islice(ordered, size)) for size in FIRST_BATCHES), *chunks(ordered, BATCH)]

    def _analyse_batches(self, batches: list[list[int]], planned: set[int]) -> set[int]:
        """While one batch is worked out, ClickHouse reads the next and stores the last."""
        saves: list[Future[set[int]]] = []
        with ThreadPoolExecutor(2) as beside:
            reading = beside.submit(self._read, batches[0])
            for following in [*batches[1:], None]:
                requests, pool, as_of = reading.result()
                if following:
                    reading = beside.submit(self._read, following)
                results = self._isolating_errors(requests, pool, planned)
                if saves:
                    saves[-1].result()  # Saves must not pile up, or go on after a failure.
                saves.append(beside.submit(self._save, results, pool, as_of))
        return {key for save in saves for key in save.result()}

    def _read(self, keys: list[int]) -> tuple[list[Exchange], StoredPool, int]:
        if self._memory.size > MEMORY_BYTES:
            self._memory = Memory()
        as_of, pool = self._database.now(), StoredPool(self._database, self._memory)
        requests = [found[0] for found in pool.fetch(By.KEY, keys, outline=False).values()]
        for lookup in likely_lookups(requests):
            pool.fetch(*lookup)
        return requests, pool, as_of

    def _save(self, results: list[Findings], pool: StoredPool, as_of: int) -> set[int]:
        """Returns the keys whose answer was overtaken while it was being worked out."""
        save_findings(self._database, results, as_of, pool.began)
        if any(result.mismatches or result.warnings for result in results):
            self._on_findings()
        awaiting = self._save_awaits(results, pool)
        if self._database.embedded or not (self._final and awaiting):
            return set()
        self._database.catch_up()
        return _overtaken(awaiting, pool)

    def _isolating_errors(
        self, requests: list[Exchange], pool: Pool, planned: set[int]
    ) -> list[Findings]:
        """Corrupt fingerprints cost their own request its cause, and nothing else."""
        try:
            return analyse(requests, pool, planned)
        except DATABASE_ERRORS:
            raise
        except Exception:
            if len(requests) == 1:
                log.exception("Cannot read the fingerprints of %r", requests[0].request_id)
        if half := len(requests) // 2:
            halves = requests[:half], requests[half:]
            return [one for part in halves for one in self._isolating_errors(part, pool, planned)]
        self._on_error()
        if isinstance(pool, _WithoutFingerprints):
            return []
        blanks = list(map(_blank, requests))
        return self._isolating_errors(blanks, _WithoutFingerprints(pool), planned)

    def _save_awaits(self, results: Sequence[Findings], pool: StoredPool) -> Awaiting:
        awaiting: Awaiting = defaultdict(list)
        rows = []
        for result in results:
            successors = result.exchange.reply_links if result.stale else ()
            for (by, value), key in [
                *((lookup, result.exchange.key) for lookup in result.awaits),
                *(((By.PREVIOUS, link), 0) for link in successors),
            ]:
                # More matches cannot change an ambiguous link, and each would wake all before it.
                if by != By.REPLY or pool.seen.get((by, value), 0) <= MAX_MATCHES:
                    awaiting[by, value].append(result)
                    rows.append({"kind": by, "value": value, "key": key})
        self._database.insert("awaits", rows)
        return awaiting


def _overtaken(awaiting: Awaiting, pool: StoredPool) -> set[int]:
    """Another processor stores and then reads `awaits`; this one writes them and then looks again.

    Whichever way the two interleave, one of them sees the other.
    """
    keys: set[int] = set()
    pool.look_again()
    for by in By:
        values = [value for kind, value in awaiting if kind == by]
        for value, sightings in pool.fetch(by, values, outline=True).items():
            if len(sightings) != pool.seen[by, value]:
                keys.update(result.exchange.key for result in awaiting[by, value])
                # A successor that had been passed as routine may be the one that came.
                keys.update(sighting.key for sighting in sightings if by == By.PREVIOUS)
    return keys


class _WithoutFingerprints:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def fetch(
        self, by: By, values: Collection[int], outline: bool
    ) -> Mapping[int, Sequence[Exchange]]:
        found = self._pool.fetch(by, values, outline)
        return {value: list(map(_blank, exchanges)) for value, exchanges in found.items()}


def _blank(exchange: Exchange) -> Exchange:
    return replace(exchange, format=0, tools="", system="", system_lines="", messages="", reply="")
