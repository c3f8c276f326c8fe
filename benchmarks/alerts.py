"""How long the alert queries take, how soon a webhook hears, and what the notifier costs ingest.

    python -m benchmarks.alerts [--requests 10000000] [--rate 5000]

For the queries, the tables that rules read are filled in SQL as 30 days of that many requests would
fill them: 8 services, 1% mismatches that are each an incident, and 5% cache misses.
"""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import click

from benchmarks.pipeline import databases, timed
from benchmarks.pipeline_traffic import Traffic
from benchmarks.pipeline_volume import wait_for_merges
from prefixwatch.alerts.notifier import Notifier
from prefixwatch.alerts.rules import RULES
from prefixwatch.alerts.settings import WASTE_PER_HOUR, Alerting
from prefixwatch.demo.webhook import webhook
from prefixwatch.processors.pipeline import Pipeline
from prefixwatch.processors.store.database import Database
from prefixwatch.server import run_server
from prefixwatch.simulator import Simulator
from prefixwatch.storage import Storage
from tests.support.grafana_macros import expand
from tests.support.incidents import edited_system
from tests.support.server import eventually, post
from tests.support.spans import otlp

PERIOD = 29 * 86400


def queries(requests: int) -> None:
    with databases("volume") as [database]:
        _fill(database, requests)
        print(f"\nRule, at {requests:,} requests      median ms   max ms   CPU ms   rows")
        for rule in RULES:
            now = datetime.now(UTC)
            sql = rule.sql(database.name, WASTE_PER_HOUR)
            sql = expand(sql, now - timedelta(seconds=rule.window), now)
            times, cpu = [], time.process_time()
            for _ in range(10):
                began = time.perf_counter()
                rows = database.tuples(sql)
                times.append((time.perf_counter() - began) * 1000)
            cpu = (time.process_time() - cpu) * 100
            print(f"{rule.name:<34}{median(times):9.0f}{max(times):9.0f}{cpu:9.0f}{len(rows):7}")


def _fill(database: Database, requests: int) -> None:
    for kind, count in (("mismatch", requests // 100), ("cache_miss", requests // 20)):
        database.command(f"""
            INSERT INTO findings (type, time, key, as_of, ingested, service, version, reason,
                outcome, incident, cause, first_changed, detail, fix, request_id, wasted_usd)
            SELECT '{kind}', now64(6) - number * {PERIOD / count} AS time, cityHash64(number), time,
                time, concat('agent-', number % 8), toString(toDate(time)),
                'prefix_binding_mismatch', 'dropped', hex(cityHash64(number, 1)),
                concat('cause-', number % 3), concat('messages.', number % 100),
                hex(MD5(toString(number))), 'A fix.', hex(cityHash64(number, 2)), 0.01
            FROM numbers({count})
        """)
    sums = database.tuples(
        "SELECT name FROM system.columns WHERE database = currentDatabase() "
        "AND table = 'usage_buckets' AND name LIKE 'groups.%' AND type NOT LIKE '%String%'"
    )
    database.command(f"""
        INSERT INTO usage_buckets (time, as_of, `groups.service`, `groups.version`, `groups.model`,
            `groups.tenant`, `groups.tags`, {", ".join(f"`{name}`" for (name,) in sums)})
        SELECT toStartOfFiveMinutes(now()) - number * 300 AS time, now64(6),
            arrayMap(n -> concat('agent-', n % 8), range(24)),
            arrayWithConstant(24, toString(toDate(time))),
            arrayMap(n -> concat('claude-fable-5-', n % 3), range(24)),
            arrayWithConstant(24, ''), arrayWithConstant(24, emptyArrayString()),
            {", ".join(["arrayWithConstant(24, 50)"] * len(sums))}
        FROM numbers({PERIOD // 300})
    """)
    database.command(f"""
        INSERT INTO heartbeats (time, spans) SELECT now64(6) - number * 10, 40
        FROM numbers({PERIOD // 10})
    """)
    wait_for_merges(database)


def latency(rate: int, probes: int = 20) -> None:
    """Each probe is a new group, sent with half a second of the background traffic."""
    traffic, simulator = Traffic(seed=1, live=1000, broken=0.01), Simulator(record=True)
    earlier = otlp(traffic.earlier())
    load = [traffic.batch(rate // 2) for _ in range(probes)]
    spans = [otlp(edited_system(simulator, service=f"probe-{n}")) for n in range(probes)]
    heard, sent = _Heard(), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        webhook(heard) as url,
        run_server(Storage(Path(folder)), alerting=Alerting(webhook=url)) as server,
    ):
        post(server.url, earlier)
        server.pipeline.settle()
        began = time.perf_counter()
        for number in range(probes):
            time.sleep(max(began + number / 2 - time.perf_counter(), 0))
            sent[f"probe-{number}"] = time.time()
            post(server.url, spans[number] + load[number])
        eventually(lambda: sent.keys() <= heard.times.keys(), 120)
        found = dict(
            server.database.tuples("SELECT service, min(ingested) FROM mismatches GROUP BY service")
        )
    print(f"\nAt {rate:,} spans/s. The hook takes up to 0.5 s more to export.")
    for name, starts in (("Export", sent), ("Finding", {s: found[s].timestamp() for s in sent})):
        waits = [heard.times[service] - start for service, start in starts.items()]
        print(f"{name} to webhook: median {median(waits):.2f} s, max {max(waits):.2f} s")


class _Heard(list):
    def __init__(self) -> None:
        self.times: dict[str, float] = {}

    def append(self, body: dict) -> None:
        self.times.setdefault(body["groupLabels"].get("service"), time.time())


def ingest_cost(rounds: int = 3) -> None:
    """Batches of 500, so that the notifier is woken as often as it can be."""
    traffic = Traffic(seed=2, live=1000, broken=0.01)
    earlier = otlp(traffic.earlier())
    results: dict[str, list[dict[str, float]]] = {"without": [], "with": []}
    with databases("without", "notified") as both, webhook([]) as url:
        for round_number in range(rounds + 1):
            batches = [traffic.batch(500) for _ in range(30)] if round_number else [earlier]
            for name, database in zip(results, both, strict=True):
                alerting = Alerting(webhook=url if name == "with" else None)
                with (
                    Notifier(database, alerting, url) as notifier,
                    Pipeline(database, on_findings=notifier.wake) as pipeline,
                ):
                    time.sleep(2)  # every rule runs once at the start
                    writes = [[batch] for batch in batches]
                    results[name].append(timed(database, pipeline.store, pipeline.settle, writes))
    for name, times in results.items():
        seconds, cpu = (median(t[measure] for t in times[1:]) for measure in ("analysed", "CPU"))
        print(f"15,000 spans {name} the notifier: {seconds:.2f} s, {cpu:.2f} s of CPU")


@click.command(help=__doc__)
@click.option("--requests", default=10_000_000, show_default=True)
@click.option("--rate", default=5000, show_default=True, help="Spans a second beside the probes.")
@click.option("--only", type=click.Choice(["queries", "latency", "ingest"]))
def main(requests: int, rate: int, only: str | None) -> None:
    if only in (None, "queries"):
        queries(requests)
    if only in (None, "latency"):
        latency(rate)
    if only in (None, "ingest"):
        ingest_cost()


if __name__ == "__main__":
    main()
