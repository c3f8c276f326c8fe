"""How late each event arrives while many streams are open."""

import asyncio
import gc
import os
import re
import time
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

import click

from benchmarks.hook.traffic import Traffic
from benchmarks.proxy.traffic import END, FRAMES, request_bytes
from tests.support.proxied import export_process

STREAMS = 500
EVENTS_A_SECOND = 20
RAMP_SECONDS = 2


def report_streams(urls, process, seed):
    traffic, pace = Traffic(seed), f"x-pace: {1 / EVENTS_A_SECOND}\r\n"
    requests = [request_bytes(traffic, 100, pace) for _ in range(STREAMS)]
    click.echo(f"{STREAMS} streams at once: 100 messages in, {EVENTS_A_SECOND} events a second out")
    processes = [process.pid, export_process(process)]
    before = sum(map(cpu_seconds, processes))
    gc.disable()  # this client's own pauses would count as delay
    for name, url in urls.items():
        delays = asyncio.run(streams(url, requests))
        p50, p99 = median(delays), quantiles(delays, n=100)[-1]
        click.echo(f"{name:<12} all complete; event delay p50 {p50:.2f} ms, p99 {p99:.2f} ms")
    used, peak = sum(map(cpu_seconds, processes)) - before, sum(map(peak_megabytes, processes))
    click.echo(f"{'':<12} {used:.1f} s of CPU, {peak} MB at peak, in its two processes")


async def streams(url, requests):
    """The delay of each event, in ms."""
    delays, step = [], RAMP_SECONDS / len(requests)
    calls = [stream(url, request, at * step, delays) for at, request in enumerate(requests)]
    spans = await asyncio.gather(*calls)
    assert max(began for began, _ in spans) < min(end for _, end in spans), "not all at once"
    return delays


async def stream(url, request, start, delays):
    await asyncio.sleep(start)
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(request)
    began, data = time.monotonic(), bytearray()
    while not data.endswith(END) and (more := await reader.read(1 << 16)):
        now = time.monotonic_ns()
        delays += [(now - int(sent)) / 1e6 for sent in re.findall(rb": sent (\d+)\n", more)]
        data += more
    writer.close()
    assert data.count(b"event: ") == len(FRAMES), "a stream was cut short"
    return began, time.monotonic()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10
