"""Each dashboard query, alert query, report, page and `explain`, on 30 days of simulated requests.

    python -m benchmarks.queries [--requests 10000000] [--data DIR]

Dashboards are asked for all 30 days. Reports, pages and `explain` go through the server's HTTP API.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import click

from benchmarks.pipeline.volume import fill
from prefixwatch.alerts.rules import RULES
from prefixwatch.alerts.settings import WASTE_PER_HOUR
from prefixwatch.dashboards.grafana import dashboards
from prefixwatch.dashboards.grafana.sql import ALL, DIMENSIONS
from prefixwatch.serving.server import Server, run_server
from prefixwatch.sources.storage import Storage
from tests.support.grafana.macros import expand
from tests.support.server import get

PATHS = {
    "report": "/api/report",
    "report by five dimensions": "/api/report?by=service,version,model,cause,day",
    "report by tenant": "/api/report?by=tenant",
    "report of one service": "/api/report?service=agent-1",
    "report by conversation": "/api/report?by=conversation",
    "page, overview": "/?since=30d",
    "page, group": "/incidents?since=30d&cause=tool_results_rewritten&place=messages.content",
    "page, incident": "/incidents/{incident}",
    "mismatches": "/api/mismatches",
    "explain": "/api/incidents/{incident}",
}
TARGET_MS, EXPLAIN_TARGET_MS = 300, 100


def calls(server: Server, incident: str) -> Iterator[tuple[str, Callable[[], object]]]:
    database, now = server.database, datetime.now(UTC)
    variables = dict.fromkeys(DIMENSIONS, ALL) | {"incident": incident}
    for uid, board in dashboards("source", database.name).items():
        queries = {panel["title"]: panel["targets"][0]["rawSql"] for panel in board["panels"]}
        queries |= {a["name"]: a["target"]["rawSql"] for a in board["annotations"]["list"]}
        queries |= {v["name"]: v["query"] for v in board["templating"]["list"] if "refresh" in v}
        for title, sql in queries.items():
            sql = expand(sql, now - timedelta(days=30), now, variables, interval_seconds=10800)
            yield f"{uid.removeprefix('prefixwatch-')}: {title}", partial(database.tuples, sql)
    for rule in RULES:
        sql = rule.sql(database.name, WASTE_PER_HOUR)
        sql = expand(sql, now - timedelta(seconds=rule.window), now)
        yield f"alert: {rule.name}", partial(database.tuples, sql)
    for name, path in PATHS.items():
        yield name, partial(_fetch, server.url + path.format(incident=incident))
    command = [sys.executable, "-m", "prefixwatch", "explain", incident, "--server", server.url]
    yield "explain, the command", partial(subprocess.run, command, check=True, capture_output=True)


def _fetch(url: str) -> None:
    if (status := get(url).status) != 200:
        raise click.ClickException(f"{url} answered {status}")


def measure(server: Server, rounds: int) -> dict[str, list[float]]:
    """Each round opens another incident. The first round only warms up."""
    incidents = server.database.tuples(
        f"SELECT DISTINCT incident FROM mismatches ORDER BY incident LIMIT {rounds + 1}"
    )
    milliseconds = defaultdict(list)
    for (incident,) in incidents:
        for name, call in calls(server, incident):
            began = time.perf_counter()
            call()
            milliseconds[name].append((time.perf_counter() - began) * 1000)
    return {name: times[1:] for name, times in milliseconds.items()}


@click.command(help=__doc__)
@click.option("--requests", default=10_000_000, show_default=True)
@click.option("--rounds", default=10, show_default=True)
@click.option("--data", type=click.Path(path_type=Path), help="Keep the database, or reuse it.")
def main(requests: int, rounds: int, data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        storage = Storage(data or Path(folder))
        with storage.open_for_processing() as database:
            if not database.tuples("SELECT 1 FROM usage LIMIT 1"):
                fill(database, requests)
            [(stored,)] = database.tuples("SELECT sum(requests) FROM usage_rollup")
        with run_server(storage) as server:
            results = measure(server, rounds)
    print(f"{f'At {stored:,} requests':52} median ms   p95 ms")
    for name, times in results.items():
        p95 = quantiles(times, n=20, method="inclusive")[-1]
        target = EXPLAIN_TARGET_MS if name.startswith("explain") else TARGET_MS
        print(f"{name:52} {median(times):9.0f} {p95:8.0f}  {'met' if p95 <= target else 'MISSED'}")


if __name__ == "__main__":
    main()
