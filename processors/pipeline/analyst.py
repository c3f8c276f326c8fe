"""Runs the analysis on stored requests and saves the results. Running it again does no harm."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from msgspec.structs import replace

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.driver import analyse
from prefixwatch.processors.analysis.lookup.pool import MAX_MATCHES, By, Pool
from prefixwatch.processors.analysis.result import Findings
from prefixwatch.processors.store.database import DATABASE_ERRORS, Database, chunks
from prefixwatch.processors.store.findings import save_findings
from prefixwatch.processors.store.pool import Memory, StoredPool

BATCH = 1000
FIRST_BATCH = 100
"""It is small, so that the first alert of a bad deploy does not wait for the rest."""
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
            batches = [list(keys)]
            if len(keys) > BATCH:
                # A conversation's turns are stored together and are compared with each other.
                ordered = StoredPool(self._database).in_stored_order(keys)
                batches = [ordered[:FIRST_BATCH], *chunks(ordered[FIRST_BATCH:], BATCH)]
            keys = self._analyse_batches(batches, planned)

    def _analyse_batches(self, batches: Iterable[list[int]], planned: set[int]) -> set[int]:
        """ClickHouse stores one batch's findings while the next is worked out."""
        saves: list[Future[set[int]]] = []
        with ThreadPoolExecutor(1) as saver:
            for batch in batches:
                analysed = self._analyse_batch(batch, planned)
                if saves:
                    saves[-1].result()  # Saves must not pile up, or go on after a failure.
                saves.append(saver.submit(self._save, *analysed))
        return {key for save in saves for key in save.result()}

    def _analyse_batch(
        self, keys: list[int], planned: set[int]
    ) -> tuple[list[Findings], StoredPool, int]:
        if self._memory.size > MEMORY_BYTES:
            self._memory = Memory()
        as_of, pool = self._database.now(), StoredPool(self._database, self._memory)
        requests = [found[0] for found in pool.fetch(By.KEY, keys, outline=False).values()]
        # Nearly every analysis asks for these, and one query costs less than one a round.
        likely = {link for e in requests for link in (e.previous_link, e.failing_link) if link}
        pool.fetch(By.REPLY, likely, outline=False)
        return self._isolating_errors(requests, pool, planned), pool, as_of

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
