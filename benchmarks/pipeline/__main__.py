"""Spans a second from OTLP bytes to stored and to analysed, beside a plain loop; disk; memory.

    python -m benchmarks.pipeline [--rounds 3] [--stored 10000000] [--data DIR]

Both sides get the same bytes, in turns, and keep their data between rounds. `stored` stops the
clock at the last acknowledgement, with the analysis running beside it. `analysed` stops it when
findings and sums are complete. `CPU` also covers the background merges that follow.
"""

import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import click

from benchmarks.pipeline.baseline import PlainLoop
from benchmarks.pipeline.memory import memory
from benchmarks.pipeline.posts import first_page, fleet, one_team
from benchmarks.pipeline.timing import databases, timed, wait_for_merges
from benchmarks.pipeline.traffic import TURNS, Traffic
from benchmarks.pipeline.volume import fill
from prefixwatch.cli.interpreter import tune_for_the_pipeline
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.store.database import chunks
from prefixwatch.sources.storage import Storage
from tests.support.spans import otlp

# Share broken, batch size, batches a round, conversations at once.
SCENARIOS = {
    "healthy": (0.0, 5000, 6, 5000),
    "1%": (0.01, 5000, 6, 5000),
    "1%-small": (0.01, 500, 30, 5000),
    "100%": (1.0, 5000, 3, 100),
}
OTHERS = ("team", "fleet", "first-page", "disk", "memory")


def ingest(scenario: str, rounds: int, folder: Path) -> None:
    broken, size, count, live = SCENARIOS[scenario]
    with databases(folder) as (empty, full), ExitStack() as stack:
        stored = full.tuples("SELECT count() FROM usage")[0][0] if scenario == "1%" else 0
        # With the same seed, a folder that is used again would get only redeliveries.
        traffic = Traffic(seed=1 + stored, live=live, broken=broken)
        sides = {"plain loop": (PlainLoop(empty).store, lambda: None)}
        used = {"pipeline": empty} | ({f"with {stored:,} stored": full} if stored else {})
        for name, database in used.items():
            pipeline = stack.enter_context(Pipeline(database))
            sides[name] = (
                lambda batch, p=pipeline: p.receive([batch]),
                partial(pipeline.settle, replay=False),
            )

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


def disk(folder: Path, live: int = 500) -> None:
    traffic, sent = Traffic(seed=2, live=live, broken=0.01, together=True), 0
    print(f"\nDisk a request, beside its span, over {live} whole conversations")
    with databases(folder) as (database, _), Pipeline(database) as pipeline:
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
@click.option("--only", multiple=True, type=click.Choice([*SCENARIOS, *OTHERS]))
@click.option("--stored", default=0, help="Also run 1% broken with this many requests stored.")
@click.option("--data", type=click.Path(path_type=Path), help="Keep those requests, or reuse them.")
def main(rounds: int, only: tuple[str, ...], stored: int, data: Path | None) -> None:
    tune_for_the_pipeline()
    with tempfile.TemporaryDirectory() as temporary:
        folder = data or Path(temporary)
        with Storage(folder).open_for_processing() as database:
            if stored and not database.tuples("SELECT 1 FROM usage LIMIT 1"):
                fill(database, stored)
        for scenario in only or (*SCENARIOS, *OTHERS):
            if scenario == "disk":
                disk(folder)
            elif scenario == "team":
                one_team(Path(temporary), 40 * rounds)
            elif scenario == "fleet":
                fleet(Path(temporary), rounds)
            elif scenario == "first-page":
                first_page(Path(temporary), rounds)
            elif scenario == "memory":
                memory(folder, Path(temporary) / "serve.log")
            else:
                ingest(scenario, rounds, folder)


if __name__ == "__main__":
    main()
