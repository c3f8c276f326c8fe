"""Spans a second from OTLP bytes to stored and to analysed, beside a plain loop; and disk use.

    python -m benchmarks.pipeline [--rounds 3] [--stored 10000000]

Both sides get the same bytes, in turns, and keep their data between rounds. `stored` stops the
clock at the last acknowledgement, with the analysis running beside it. `analysed` stops it when
findings and sums are complete. `CPU` also covers the background merges that follow.
"""

import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import click

from benchmarks.pipeline_baseline import PlainLoop
from benchmarks.pipeline_traffic import TURNS, Traffic
from benchmarks.pipeline_volume import fill, wait_for_merges
from prefixwatch import api
from prefixwatch.processors.pipeline import Pipeline
from prefixwatch.processors.store.database import Database, chunks
from prefixwatch.processors.store.schema import migrate
from prefixwatch.storage import Storage
from tests.support.spans import otlp

# Share broken, batch size, batches a round, conversations at once.
SCENARIOS = {
    "healthy": (0.0, 5000, 6, 5000),
    "1%": (0.01, 5000, 6, 5000),
    "1%-small": (0.01, 500, 30, 5000),
    "100%": (1.0, 5000, 1, 100),
}


@contextmanager
def databases(*names: str) -> Iterator[list[Database]]:
    """In one folder, since a process has one embedded engine."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        first = stack.enter_context(Storage(Path(folder), database=names[0]).open_for_processing())
        others = [Database(first.connect, name, embedded=True) for name in names[1:]]
        for database in others:
            stack.callback(database.close)
            migrate(database)
        yield [first, *others]


def timed(database: Database, store, settle, batches: list[bytes]) -> dict[str, float]:
    began, cpu = time.perf_counter(), time.process_time()
    for batch in batches:
        store(batch)
    stored = time.perf_counter() - began
    settle()
    analysed = time.perf_counter() - began
    wait_for_merges(database)
    return {"stored": stored, "analysed": analysed, "CPU": time.process_time() - cpu}


def ingest(scenario: str, rounds: int, stored: int) -> None:
    broken, size, count, live = SCENARIOS[scenario]
    traffic = Traffic(seed=1, live=live, broken=broken)
    with databases("empty", "full") as (empty, full), ExitStack() as stack:
        sides = {"plain loop": (PlainLoop(empty).store, lambda: None)}
        if stored:
            fill(full, stored)
        used = {"pipeline": empty} | ({f"with {stored:,} stored": full} if stored else {})
        for name, database in used.items():
            pipeline = stack.enter_context(Pipeline(database))
            sides[name] = (lambda batch, p=pipeline: p.store([batch]), pipeline.settle)

        warm_up = [otlp(exchanges) for exchanges in chunks(traffic.earlier())]
        for store, settle in sides.values():
            timed(empty, store, settle, warm_up)
        seconds = defaultdict(list)
        for _ in range(rounds):
            batches = [traffic.batch(size) for _ in range(count)]
            for name, (store, settle) in sides.items():
                seconds[name].append(timed(empty, store, settle, batches))

        right = "SELECT count() FROM mismatches WHERE cause = 'tool_results_rewritten'"
        if empty.tuples(right) != [(traffic.mismatches,)]:
            raise click.ClickException("the pipeline's findings are not the planted ones")
        reads = _read_times(full) if stored else {}

    print(f"\n{broken:.0%} broken, batches of {size:,}, {len(batches[0]) // size:,} B a span")
    for (name, runs), reference in zip(seconds.items(), [None, *seconds], strict=False):
        cells = []
        for clock in ("stored", "analysed", "CPU"):
            taken = median(run[clock] for run in runs)
            ratio = (
                f"{median(r[clock] for r in seconds[reference]) / taken:.2f}x" if reference else ""
            )
            cells.append(f"{clock} {size * count / taken:7,.0f}/s {ratio:6}")
        print(f"  {name:24}", *cells)
    for name, taken in reads.items():
        print(f"  {name:24} {median(taken):.0f} ms, slowest of {len(taken)} {max(taken):.0f} ms")


def _read_times(database: Database) -> dict[str, list[float]]:
    milliseconds = defaultdict(list)
    recent = "SELECT DISTINCT incident FROM mismatches ORDER BY time DESC LIMIT 20"
    for (incident,) in database.tuples(recent):
        for name, endpoint in (("explain", api.incident), ("/api/mismatches", api.mismatches)):
            began = time.perf_counter()
            endpoint(database, {"incident": incident} if name == "explain" else {})
            milliseconds[name].append((time.perf_counter() - began) * 1000)
    return milliseconds


def disk(live: int = 500) -> None:
    traffic, sent = Traffic(seed=2, live=live, broken=0.01, together=True), 0
    print(f"\nDisk a request, beside its span, over {live} whole conversations")
    with databases("disk") as [database], Pipeline(database) as pipeline:
        for _ in range(live * TURNS // 5000):
            batch = traffic.batch(5000)
            sent += len(batch)
            pipeline.store([batch])
        pipeline.settle()
        query = """
            SELECT table, sum(bytes_on_disk) AS size FROM system.parts
            WHERE active AND database = currentDatabase() GROUP BY table ORDER BY size DESC
        """
        for stage in ("at once", "merged"):
            wait_for_merges(database)
            sizes = dict(database.tuples(query))
            total = sum(sizes.values())
            parts = ", ".join(
                f"{name} {sizes[name] / live / TURNS:.0f}" for name in list(sizes)[:5]
            )
            print(f"  {stage:8} {total / live / TURNS:.0f} B, 1/{sent / total:.1f} of it ({parts})")
            for table in sizes:
                database.command(f"OPTIMIZE TABLE {table} FINAL")


@click.command(help=__doc__)
@click.option("--rounds", default=3, show_default=True)
@click.option("--only", multiple=True, type=click.Choice([*SCENARIOS, "disk"]))
@click.option("--stored", default=0, help="Also run 1% broken with this many requests stored.")
def main(rounds: int, only: tuple[str, ...], stored: int) -> None:
    for scenario in only or (*SCENARIOS, "disk"):
        if scenario == "disk":
            disk()
        else:
            ingest(scenario, rounds, stored if scenario == "1%" else 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"\nPeak memory, with the traffic and the plain loop: {peak:,} MiB")


if __name__ == "__main__":
    main()
