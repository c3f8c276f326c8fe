"""Small posts over HTTP to a real `serve`, as one team and as a fleet send them. Linux only."""

import asyncio
import random
import re
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import click
from prometheus_client import CollectorRegistry

from benchmarks.pipeline.baseline import PlainLoop
from benchmarks.pipeline.traffic import Traffic
from prefixwatch.cli.interpreter import tune_for_the_pipeline
from prefixwatch.collector.receiver.endpoint import add_receiver
from prefixwatch.core.server.access import Access
from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import application, serving
from prefixwatch.processors.store.database import chunks
from prefixwatch.simulator import Simulator
from prefixwatch.sources.storage import Storage
from tests.support.incidents import healthy
from tests.support.server import eventually, get, listening, post, running_webhook, serve_process
from tests.support.spans import otlp

SENDERS = 500


def one_team(folder: Path, seconds: int) -> None:
    """Two posts a second, of one span each, to a `serve` that has a contact to notify."""
    traffic = _short_chats()
    with (
        running_webhook() as webhook,
        serve_process(
            folder / "log", "--data", folder / "team", "--webhook", webhook.url
        ) as served,
    ):
        process, url = served
        _send_steadily(url, traffic, 20)  # The first posts after a quiet spell share no insert.
        cpu, written = _usage(process.pid)
        sent = _send_steadily(url, traffic, seconds)
        cpu, written = (
            now - then for now, then in zip(_usage(process.pid), (cpu, written), strict=True)
        )
    spans = 2 * seconds
    print(f"\nOne team: 2 posts a second for {seconds} s, each one span of {sent // spans:,} B")
    print(f"  {1000 * cpu / spans:.1f} ms of CPU a span, idle time included")
    print(f"  {written / sent:.1f}x the bytes, {written / seconds * 86400 / 1e9:.1f} GB a day")


def fleet(folder: Path, rounds: int, posts: int = 10_000) -> None:
    """Each sender posts 1 to 5 spans as soon as its last post is answered. 1% are broken."""
    traffic, rng = Traffic(seed=6, live=5000, broken=0.01), random.Random(6)
    with ExitStack() as stack:
        sides = {
            "plain loop": stack.enter_context(
                listening(folder / "plain.log", [sys.executable, "-m", __name__, folder / "plain"])
            ),
            "pipeline": stack.enter_context(
                serve_process(folder / "log", "--data", folder / "fleet")
            ),
        }
        earlier = list(traffic.earlier())
        for _, url in sides.values():
            for exchanges in chunks(earlier):
                post(url, otlp(exchanges))
        runs, total = {name: [] for name in sides}, len(earlier)
        for _ in range(rounds):
            sizes = [rng.randint(1, 5) for _ in range(posts)]
            # A sender is one process, so all the spans of a post are of one service.
            bodies, spans = [traffic.batch(size, service="agent") for size in sizes], sum(sizes)
            total += spans
            for name, (process, url) in sides.items():
                cpu, began = _usage(process.pid)[0], time.perf_counter()
                asyncio.run(_send_together(url, bodies))
                stored = time.perf_counter() - began
                if name == "pipeline":
                    _await_analysis(url, total)
                analysed, cpu = time.perf_counter() - began, _usage(process.pid)[0] - cpu
                runs[name].append([spans / seconds for seconds in (stored, analysed, cpu)])
    print(f"\nA fleet: {SENDERS} senders, 1 to 5 spans a post, over HTTP")
    plain = [median(values) for values in zip(*runs["plain loop"], strict=True)]
    for name, results in runs.items():
        rates = (median(values) for values in zip(*results, strict=True))
        cells = zip(("stored", "analysed", "CPU"), rates, plain, strict=True)
        print(
            f"  {name:12}", *(f"{n} {rate:7,.0f}/s {rate / loop:.2f}x" for n, rate, loop in cells)
        )


def first_page(folder: Path, rounds: int) -> None:
    """Every request of a new service is broken, and its senders post as fast as they can."""
    waits = []
    for number in range(rounds):
        traffic = Traffic(seed=7, live=500, broken=1.0, together=True)
        data = folder / f"deploy-{number}"
        with (
            running_webhook() as webhook,
            serve_process(folder / "log", "--data", data, "--webhook", webhook.url) as (_, url),
            ThreadPoolExecutor(1) as senders,
        ):
            post(url, traffic.batch(1000))  # The first two turns cannot fail.
            bodies = [traffic.batch(3, service="agent") for _ in range(3000)]
            _await_analysis(url, 1000)
            began, sending = (
                time.perf_counter(),
                senders.submit(asyncio.run, _send_together(url, bodies)),
            )
            eventually(lambda: webhook.bodies)
            waits.append(time.perf_counter() - began)
            sending.result()
    print(f"\nA bad deploy: {SENDERS} senders, every request broken")
    print(f"  first page after {median(waits):.2f} s, at most {max(waits):.2f} s")


def _short_chats() -> Iterator[bytes]:
    """Their spans are the smallest there are, so that fixed costs weigh most."""
    simulator = Simulator(record=True)
    while True:
        for exchange in healthy(simulator):
            yield otlp([exchange])


def _await_analysis(url: str, spans: int) -> None:
    eventually(lambda: get(f"{url}/healthz").json()["spans"] >= spans or time.sleep(0.05), 120)


def _send_steadily(url: str, traffic: Iterator[bytes], seconds: int) -> int:
    began, sent = time.monotonic(), 0
    for number in range(1, 2 * seconds + 1):
        body = next(traffic)
        if (status := post(url, body).status) != 200:
            raise click.ClickException(f"serve answered {status}")
        sent += len(body)
        time.sleep(max(began + number / 2 - time.monotonic(), 0))
    return sent


async def _send_together(url: str, bodies: list[bytes]) -> None:
    """It writes HTTP by hand, since the senders share the server's cores and must cost little."""
    address, waiting = urlsplit(url), iter(bodies)
    head = (
        b"POST /v1/traces HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        b"Content-Type: application/x-protobuf\r\nContent-Length: %d\r\n\r\n"
    )

    async def send() -> None:
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        for body in waiting:
            writer.write(head % len(body) + body)
            if not (answer := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200"):
                raise click.ClickException(f"the server answered {answer[:40]!r}")
        writer.close()

    await asyncio.gather(*(send() for _ in range(SENDERS)))


def _usage(pid: int) -> tuple[float, int]:
    """Seconds of CPU, and bytes sent to the disk. Files deleted before they got there are not."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    counts = dict(re.findall(r"(\w+): (\d+)", Path(f"/proc/{pid}/io").read_text()))
    written = int(counts["write_bytes"]) - int(counts["cancelled_write_bytes"])
    return sum(map(int, ticks)) / 100, written


def _serve_plain_loop(folder: Path) -> None:
    """The same receiver, which hands it all the posts that came during the last insert."""
    with (
        Storage(folder).open_for_processing() as database,
        listen(Address.parse("127.0.0.1:0"), None) as listener,
    ):
        loop, metrics = PlainLoop(database), CollectorRegistry()
        app = application(Access(), metrics, lambda: {"status": "ok"})
        # Serialized requests merge when they are joined.
        add_receiver(app, lambda requests: loop.store(b"".join(requests)) or {}, metrics)
        with serving(app, listener):
            tune_for_the_pipeline()
            print(f"Listening on {local_url(listener)},", file=sys.stderr, flush=True)
            signal.pause()


if __name__ == "__main__":
    _serve_plain_loop(Path(sys.argv[1]))
