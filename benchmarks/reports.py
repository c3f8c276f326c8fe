"""Times reports on a database of simulated requests that span 30 days."""

import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click

from benchmarks.pipeline_volume import fill
from prefixwatch.api import report
from prefixwatch.storage import Storage

REPORTS = {
    "7 days by service": {"since": "7d"},
    "30 days by service": {},
    "30 days by service, version, model, cause, day": {"by": "service,version,model,cause,day"},
    "30 days by tenant": {"by": "tenant"},
    "30 days of one service": {"service": "agent-1"},
    "30 days by conversation": {"by": "conversation"},
}


@click.command()
@click.option("--requests", default=1_000_000, show_default=True)
@click.option("--rounds", default=7, show_default=True)
@click.option("--data", type=click.Path(path_type=Path), help="Keep the database, or reuse it.")
def main(requests: int, rounds: int, data: Path | None) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Storage(data or Path(folder)).open_for_processing() as database,
    ):
        if not database.tuples("SELECT 1 FROM usage LIMIT 1"):
            fill(database, requests)
        click.echo(f"{report(database, {}).totals.requests:,} requests")
        walls, cpus = defaultdict(list), defaultdict(list)
        for _ in range(rounds):
            for name, parameters in REPORTS.items():
                wall, cpu = time.perf_counter(), time.process_time()
                report(database, parameters)
                walls[name].append(time.perf_counter() - wall)
                cpus[name].append(time.process_time() - cpu)
    for name in REPORTS:
        wall, cpu = (statistics.median(times[name]) * 1000 for times in (walls, cpus))
        worst = max(walls[name]) * 1000
        click.echo(f"{name:48} median {wall:5.0f} ms, worst {worst:5.0f} ms, CPU {cpu:5.0f} ms")


if __name__ == "__main__":
    main()
