"""Spans a second through Kafka beside the embedded rate, and the time from response to webhook.

    python -m benchmarks.kafka [--rounds 5] [--only rate]

It starts a real broker, so it needs Java and Maven. Traffic is simulated, 1% broken.

`rate` gives both sides the same batches in turns, in this process, on embedded ClickHouse. `CPU`
is this process's, so it has the producer and the consumer and leaves the broker aside.

`latency` runs `collect` and `process` as commands, finds their full rate, and sends at half of it.
Meanwhile the hooked SDK makes requests that the simulator finds edited, each from a new service.
"""

import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import anthropic
import click
from prometheus_client import CollectorRegistry

import prefixwatch
from benchmarks.pipeline.timing import databases, timed
from benchmarks.pipeline.traffic import Traffic
from prefixwatch.collector.kafka.sink import KafkaSink
from prefixwatch.core.server.kafka import Kafka
from prefixwatch.processors.kafka.consumer import Consumer
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.store.database import chunks
from prefixwatch.simulator import REPORTING_BETA, Simulator
from prefixwatch.sources.storage import Storage
from tests.support.fleet import environment, services
from tests.support.kafka.broker import Broker
from tests.support.server import Webhook, eventually, get, post
from tests.support.simulated import API_KEY, Chat
from tests.support.spans import otlp

BATCH, BATCHES = 5000, 6
HOOK_BATCH = 250
PROBES, LOAD_SECONDS = 100, 30
"""Far enough apart that the hook has sent one, in its own time, before the next resets it."""


def rate(broker: Broker, rounds: int) -> None:
    traffic, kafka = Traffic(seed=1, live=5000, broken=0.01), Kafka(broker.address, "rate", "rate")
    metrics = CollectorRegistry()
    with (
        databases() as (embedded, fleet),
        Pipeline(embedded) as direct,
        Pipeline(fleet) as fed,
        Consumer(kafka, fed, metrics),
        KafkaSink(kafka, metrics) as sink,
    ):

        def drain() -> None:
            sent = direct.heartbeat.totals["spans"]
            eventually(lambda: fed.heartbeat.totals["spans"] >= sent, 600)
            fed.settle(replay=False)

        def run(batches: list[bytes]) -> dict[str, dict[str, float]]:
            settle = partial(direct.settle, replay=False)
            return {
                "embedded": timed(embedded, lambda b: direct.store([b]), settle, batches),
                "through Kafka": timed(fleet, lambda b: sink.store([b]), drain, batches),
            }

        run([otlp(exchanges) for exchanges in chunks(traffic.earlier())])
        runs = [run([traffic.batch(BATCH) for _ in range(BATCHES)]) for _ in range(rounds)]
        right = "SELECT count() FROM mismatches WHERE cause = 'tool_results_rewritten'"
        if fleet.tuples(right) != [(traffic.mismatches,)]:
            raise click.ClickException("the findings are not the planted ones")

    print(f"\nAttributed and priced, in batches of {BATCH:,}")
    for clock, name in (("analysed", "wall"), ("CPU", "CPU")):
        ours, theirs = (median(run[side][clock] for run in runs) for side in runs[0])
        rates = [f"{BATCH * BATCHES / seconds:7,.0f}/s" for seconds in (ours, theirs)]
        print(f"  {name:5} embedded {rates[0]}, through Kafka {rates[1]}: {ours / theirs:.2f}x")


class TimedBodies(list):
    def __init__(self) -> None:
        self.arrived: dict[str, float] = {}

    def append(self, body: dict) -> None:
        if body["groupLabels"]["alertname"] == "PrefixBindingMismatch":
            self.arrived.setdefault(body["groupLabels"]["service"], time.monotonic())


def latency(broker: Broker, folder: Path) -> None:
    traffic = Traffic(seed=2, live=5000, broken=0.01)
    env = environment(Kafka(broker.address, "latency", "latency"), Storage(folder / "store"))
    with (
        Webhook() as webhook,
        services(folder, env, "collect", f"process --webhook {webhook.url}") as (collect, process),
        ThreadPoolExecutor(4) as senders,
    ):
        webhook.bodies, sent = TimedBodies(), 0
        threading.Thread(target=webhook.serve_forever, daemon=True).start()

        def send(batches: list[bytes], spans: int, per_second: float = float("inf")) -> float:
            nonlocal sent
            began, sent = time.monotonic(), sent + spans

            def deliver(number: int) -> None:
                time.sleep(max(began + number * HOOK_BATCH / per_second - time.monotonic(), 0))
                eventually(lambda: post(collect.url, batches[number]).status == 200)

            list(senders.map(deliver, range(len(batches))))
            eventually(lambda: get(f"{process.url}/healthz").json()["spans"] >= sent, 600)
            return spans / (time.monotonic() - began)

        def load(spans: float) -> tuple[list[bytes], int]:
            count = int(spans / HOOK_BATCH)
            return [traffic.batch(HOOK_BATCH) for _ in range(count)], count * HOOK_BATCH

        earlier = list(traffic.earlier())
        send([otlp(exchanges) for exchanges in chunks(earlier)], len(earlier))
        batches, before = load(60_000), [_usage(each.url) for each in (collect, process)]
        full = send(*batches)
        print(f"\nFull load, with senders and broker on the same machine: {full:,.0f} spans/s")
        for name, each, (began, _) in zip(
            ("collect", "process"), (collect, process), before, strict=True
        ):
            cpu, memory = _usage(each.url)
            print(
                f"  {name}: {batches[1] / (cpu - began):,.0f} spans a CPU second, {memory:.0f} MiB"
            )

        loading = threading.Thread(target=send, args=[*load(full / 2 * LOAD_SECONDS), full / 2])
        answered = _probe(collect.url, loading)
        loading.join()
        arrived = webhook.bodies.arrived
        eventually(lambda: answered.keys() <= arrived.keys(), 120)
        webhook.shutdown()
    delays = sorted(arrived[service] - answered[service] for service in answered)
    p99 = delays[round(len(delays) * 0.99) - 1]
    print(f"Response to webhook at half: median {median(delays):.2f} s, p99 {p99:.2f} s")


def _probe(endpoint: str, loading: threading.Thread) -> dict[str, float]:
    """When each service got the response that reported its mismatch."""
    os.environ["PREFIXWATCH_ENDPOINT"] = endpoint
    prefixwatch.instrument()
    simulator, answered = Simulator(), {}
    with simulator.serve() as url, anthropic.Anthropic(base_url=url, api_key=API_KEY) as client:

        def turn(chat: Chat) -> None:
            chat.ask()
            reply = client.beta.messages.create(**chat.body, betas=[REPORTING_BETA])
            chat.messages.append({"role": "assistant", "content": reply.to_dict()["content"]})

        chats = {f"probe-{number}": Chat(simulator) for number in range(PROBES)}
        for chat in chats.values():
            turn(chat)
        loading.start()
        began = time.monotonic()
        for number, (service, chat) in enumerate(chats.items()):
            time.sleep(max(began + LOAD_SECONDS * number / PROBES - time.monotonic(), 0))
            chat.body["system"] += " Be brief."
            os.environ["OTEL_SERVICE_NAME"] = service
            prefixwatch.instrument()
            turn(chat)
            answered[service] = time.monotonic()
    prefixwatch.uninstrument()
    return answered


def _usage(url: str) -> tuple[float, float]:
    lines = get(f"{url}/metrics").data.decode().splitlines()
    values = dict(line.rsplit(" ", 1) for line in lines if line.startswith("process_"))
    memory = float(values["process_resident_memory_bytes"]) / 2**20
    return float(values["process_cpu_seconds_total"]), memory


@click.command(help=__doc__)
@click.option("--rounds", default=5, show_default=True)
@click.option("--only", type=click.Choice(["rate", "latency"]))
def main(rounds: int, only: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), tuned=True) as broker:
        if only != "latency":
            rate(broker, rounds)
        if only != "rate":
            latency(broker, Path(folder))


if __name__ == "__main__":
    main()
