"""How soon a webhook hears of a mismatch, and what the notifier costs ingest.

python -m benchmarks.alerts [--rate 5000]
"""

import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import click

from benchmarks.pipeline.timing import databases, timed
from benchmarks.pipeline.traffic import Traffic
from prefixwatch.alerts.notifier import Notifier
from prefixwatch.alerts.settings import Alerting
from prefixwatch.demo.webhook import webhook
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.serving.server import run_server
from prefixwatch.simulator import Simulator
from prefixwatch.sources.storage import Storage
from tests.support.incidents import edited_system
from tests.support.server import eventually, post
from tests.support.spans import otlp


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
        for alert in body["alerts"]:
            self.times.setdefault(alert["labels"].get("service"), time.time())


def ingest_cost(rounds: int = 3) -> None:
    """Batches of 500, so that the notifier is woken as often as it can be."""
    traffic = Traffic(seed=2, live=1000, broken=0.01)
    earlier = otlp(traffic.earlier())
    results: dict[str, list[dict[str, float]]] = {"without": [], "with": []}
    with databases() as both, webhook([]) as url:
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
                    settle = partial(pipeline.settle, replay=False)
                    results[name].append(timed(database, pipeline.store, settle, writes))
    for name, times in results.items():
        seconds, cpu = (median(t[measure] for t in times[1:]) for measure in ("analysed", "CPU"))
        print(f"15,000 spans {name} the notifier: {seconds:.2f} s, {cpu:.2f} s of CPU")


@click.command(help=__doc__)
@click.option("--rate", default=5000, show_default=True, help="Spans a second beside the probes.")
@click.option("--only", type=click.Choice(["latency", "ingest"]))
def main(rate: int, only: str | None) -> None:
    if only in (None, "latency"):
        latency(rate)
    if only in (None, "ingest"):
        ingest_cost()


if __name__ == "__main__":
    main()
