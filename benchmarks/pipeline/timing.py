"""Databases to run on, and the clocks of one round."""

import gc
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.schema import migrate
from prefixwatch.sources.storage import Storage


@contextmanager
def databases(folder: Path | None = None) -> Iterator[tuple[Database, Database]]:
    """An empty one beside the folder's own, since a process has one embedded engine."""
    with (
        tempfile.TemporaryDirectory() as temporary,
        Storage(folder or Path(temporary)).open_for_processing() as kept,
    ):
        drop = "DROP DATABASE IF EXISTS scratch SYNC"
        kept.command(drop)
        with closing(Database(kept.connect, "scratch", kept.folder)) as empty:
            migrate(empty)
            yield empty, kept
        kept.command(drop)


def timed(database: Database, store, settle, batches: list[bytes]) -> dict[str, float]:
    # Else the side that allocates more would pay to search the traffic's objects for cycles.
    gc.collect()
    gc.freeze()
    began, cpu = time.perf_counter(), time.process_time()
    for batch in batches:
        store(batch)
    stored = time.perf_counter() - began
    settle()
    analysed = time.perf_counter() - began
    wait_for_merges(database)
    return {"stored": stored, "analysed": analysed, "CPU": time.process_time() - cpu}


def wait_for_merges(database: Database) -> None:
    quiet = 0
    while quiet < 3:
        quiet = 0 if database.tuples("SELECT 1 FROM system.merges") else quiet + 1
        time.sleep(0.2)
