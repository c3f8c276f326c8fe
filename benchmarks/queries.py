"""Each screen, API call, dashboard query and alert query, on 30 days of simulated requests.

    python -m benchmarks.queries [--requests 10000000] [--data DIR] [--only TEXT]

Everything that has a range is asked for all 30 days. Screens and API calls go through the server.
CPU is the whole process's, on all its threads. The search for savings is finished first, which
takes about 12 minutes for a new database, so keep one with --data.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import click
import urllib3

from benchmarks.pipeline.volume import catch_up, fill
from prefixwatch.alerts.rules import RULES
from prefixwatch.alerts.settings import WASTE_PER_HOUR
from prefixwatch.cli.interpreter import tune_for_the_pipeline
from prefixwatch.core.dimensions import COARSE
from prefixwatch.dashboards.grafana import dashboards
from prefixwatch.dashboards.grafana.sql import ALL
from prefixwatch.serving.server import Server, run_server
from prefixwatch.sources.storage import Storage
from tests.support.grafana.macros import expand

PATHS = {
    "page: problems": "/?since=30d",
    "page: problems, as it opens": "/",
    "page: problems of a tenant": "/?since=30d&tenant={tenant}",
    "page: problem": "/problems/{problem}",
    "page: problem with 400s": "/problems/{rejecting}",
    "page: problem as Markdown": "/problems/{problem}.md",
    "page: incident": "/incidents/{incident}",
    "page: conversation": "/conversations/{conversation}",
    "page: conversation with no id": "/conversations/{number}",
    "page: cost": "/cost?since=30d",
    "page: cost by tenant": "/cost?since=30d&by=tenant",
    "page: cost by conversation": "/cost?since=30d&by=conversation",
    "page: health": "/health?since=30d",
    "page: search, request": "/search?q={request_id}",
    "page: search, trace": "/search?q={trace_id}",
    "page: search, conversation": "/search?q={conversation}",
    "page: search, problem": "/search?q={problem}",
    "page: search, tenant": "/search?q={tenant}",
    "page: search, no match": "/search?q=abcdef012345",
    "api: problems": "/api/problems",
    "api: problem": "/api/problems/{problem}",
    "api: verify": "/api/verify?problem={problem}&version={version}",
    "api: verify a service": "/api/verify?service={service}&version={version}",
    "api: search": "/api/search?q={trace_id}",
    "api: conversation": "/api/conversations/{conversation}",
    "api: services": "/api/services",
    "api: status": "/api/status",
    "api: mismatches": "/api/mismatches",
    "api: report": "/api/report",
    "api: report by five dimensions": "/api/report?by=service,version,model,cause,day",
    "api: report by tenant": "/api/report?by=tenant",
    "api: report of one service": "/api/report?service={service}",
    "api: report by conversation": "/api/report?by=conversation",
    "explain": "/api/incidents/{incident}",
}
TARGET_MS, EXPLAIN_TARGET_MS = 300, 100

# The latest mismatches went through the pipeline, so their blocks can be compared.
_EXAMPLES = """
    SELECT problem, incident, request_id, trace_id, conversation, tenant, service, version,
        lower(hex(conversation_key)) AS number,
        (SELECT any(problem) FROM failures WHERE outcome = 'rejected') AS rejecting
    FROM failures WHERE type = 'mismatch' AND match(conversation, '^chat-[0-9]+$')
    ORDER BY time DESC LIMIT 1 BY problem LIMIT {count:UInt32}
"""


def calls(server: Server, example: dict[str, str]) -> Iterator[tuple[str, Callable[[], object]]]:
    database, now = server.database, datetime.now(UTC)
    for name, path in PATHS.items():
        yield name, partial(_fetch, server.url + path.format(**example))
    variables = example | dict.fromkeys(COARSE, ALL) | {"state": "unresolved"}
    for uid, board in dashboards("source", database.name).items():
        queries = {panel["title"]: panel["targets"][0]["rawSql"] for panel in board["panels"]}
        if uid.endswith("overview"):  # Every dashboard has the same markers and variables.
            queries |= {a["name"]: a["target"]["rawSql"] for a in board["annotations"]["list"]}
            listed = board["templating"]["list"]
            queries |= {v["name"]: v["query"] for v in listed if v["type"] == "query"}
        for title, sql in queries.items():
            sql = expand(sql, now - timedelta(days=30), now, variables, interval_seconds=10800)
            yield f"{uid.removeprefix('prefixwatch-')}: {title}", partial(database.tuples, sql)
    for rule in RULES:
        sql = rule.sql(database.name, WASTE_PER_HOUR)
        sql = expand(sql, now - timedelta(seconds=rule.window), now)
        yield f"alert: {rule.name}", partial(database.tuples, sql)
    command = [sys.executable, "-m", "prefixwatch", "explain", example["incident"]]
    command += ["--server", server.url]
    yield "explain, the command", partial(subprocess.run, command, check=True, capture_output=True)


def _fetch(url: str) -> None:
    """A search's redirect is not followed, since the screen that it leads to is timed by itself."""
    status = urllib3.request("GET", url, redirect=False, timeout=60).status
    if status not in ((302, 404) if "/search?" in url and "/api/" not in url else (200,)):
        raise click.ClickException(f"{url} answered {status}")


def measure(server: Server, rounds: int, only: Sequence[str]) -> dict[str, list[tuple[float, ...]]]:
    """Milliseconds by the clock and of CPU. Each round has another example; the first warms up."""
    examples, results = server.database.rows(_EXAMPLES, count=rounds + 1), defaultdict(list)
    for number in range(rounds + 1):
        for name, call in calls(server, examples[number % len(examples)]):
            if only and not any(text in name for text in only):
                continue
            began, cpu = time.perf_counter(), time.process_time()
            call()
            seconds = time.perf_counter() - began, time.process_time() - cpu
            results[name].append(tuple(1000 * each for each in seconds))
    return {name: times[1:] for name, times in results.items()}


@click.command(help=__doc__)
@click.option("--requests", default=10_000_000, show_default=True)
@click.option("--rounds", default=10, show_default=True, type=click.IntRange(2))
@click.option("--data", type=click.Path(path_type=Path), help="Keep the database, or reuse it.")
@click.option("--only", multiple=True, metavar="TEXT", help="Only those with this in their name.")
def main(requests: int, rounds: int, data: Path | None, only: Sequence[str]) -> None:
    tune_for_the_pipeline()
    with tempfile.TemporaryDirectory() as folder:
        storage = Storage(data or Path(folder))
        with storage.open_for_processing() as database:
            if not database.tuples("SELECT 1 FROM usage LIMIT 1"):
                fill(database, requests)
            catch_up(database)
            [(stored,)] = database.tuples("SELECT sum(requests) FROM usage_rollup")
        with run_server(storage) as server:
            results = measure(server, rounds, only)
    print(f"{f'At {stored:,} requests':60} median ms   p95 ms   CPU ms")
    for name, times in results.items():
        clock, cpu = zip(*times, strict=True)
        p95 = quantiles(clock, n=20, method="inclusive")[-1]
        target = EXPLAIN_TARGET_MS if name.startswith("explain") else TARGET_MS
        verdict = "met" if p95 <= target else "MISSED"
        print(f"{name:60} {median(clock):9.0f} {p95:8.0f} {median(cpu):8.0f}  {verdict}")


if __name__ == "__main__":
    main()
