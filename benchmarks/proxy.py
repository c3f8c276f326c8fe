"""What `prefixwatch proxy` adds to a call, beside a direct call and LiteLLM's proxy.

Run it as `python -m benchmarks.proxy`, on Linux. The traffic is simulated.
"""

import argparse
import asyncio
import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

from benchmarks.hook.traffic import Traffic
from benchmarks.proxy_upstream import END, FRAMES
from tests.support.litellm import MASTER_KEY, ROOT, litellm
from tests.support.proxied import connect, proxy_process, read_until

SIZES = (10, 100, 1000)
STREAMS = 500
PACE_SECONDS = 0.05
WARM_UP = 5


def request_bytes(traffic, messages, more_headers=""):
    """No two histories are alike, which is the proxy's worst case."""
    ask = {"model": "claude", "max_tokens": 1024, "stream": True, "system": traffic.system}
    ask |= {"tools": traffic.tools, "messages": traffic.history(messages)}
    body = json.dumps(ask, ensure_ascii=False).encode()
    head = (
        f"POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: {MASTER_KEY}\r\n"
        f"anthropic-version: 2023-06-01\r\ncontent-type: application/json\r\n{more_headers}"
        f"content-length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def first_byte_ms(connection, request):
    """From the first byte sent to the first event received."""
    began, data = time.perf_counter(), b""
    connection.sendall(request)
    while b"message_start" not in data:
        data += (more := connection.recv(1 << 16))
        assert more, "the server hung up"
        assert data.startswith(b"HTTP/1.1 200"), data
    elapsed = time.perf_counter() - began
    if not data.endswith(END):
        read_until(connection, END)
    return elapsed * 1000


def first_bytes(urls, messages, rounds, seed):
    traffic, shuffle = Traffic(seed + messages), random.Random(seed).shuffle
    times, names = {name: [] for name in urls}, list(urls)
    with ExitStack() as stack:
        connections = {name: stack.enter_context(connect(url)) for name, url in urls.items()}
        for connection in connections.values():
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(WARM_UP + rounds):
            request = request_bytes(traffic, messages)
            shuffle(names)
            for name in names:
                times[name].append(first_byte_ms(connections[name], request))
                time.sleep(0.05)  # one side's work after a call should not slow the next side
    return {name: median(samples[WARM_UP:]) for name, samples in times.items()}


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


async def streams(url, requests):
    """The delay of each event, in ms."""
    delays = []
    calls = [stream(url, x, 2 * n / len(requests), delays) for n, x in enumerate(requests)]
    spans = await asyncio.gather(*calls)
    assert max(began for began, _ in spans) < min(end for _, end in spans), "not all at once"
    return delays


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10
    )


def report_streams(urls, process, seed):
    traffic = Traffic(seed)
    requests = [request_bytes(traffic, 100, f"x-pace: {PACE_SECONDS}\r\n") for _ in range(STREAMS)]
    print(
        f"\n{STREAMS} streams at once: 100 messages in, {1 / PACE_SECONDS:.0f} events a second out"
    )
    before = cpu_seconds(process)
    for name in ("direct", "prefixwatch"):
        delays = asyncio.run(streams(urls[name], requests))
        p50, p99 = median(delays), quantiles(delays, n=100)[-1]
        print(f"{name:<12} all complete; event delay p50 {p50:.2f} ms, p99 {p99:.2f} ms")
    used = cpu_seconds(process) - before
    print(f"{'':<12} {used:.1f} s of CPU, {peak_megabytes(process)} MB at peak")


@contextmanager
def upstream():
    command = [sys.executable, "-m", "benchmarks.proxy_upstream"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    subprocess.run(["make", "--silent", "build/litellm"], cwd=ROOT, check=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api = stack.enter_context(upstream())
        environment = os.environ | {"PREFIXWATCH_ENDPOINT": api}
        process, ours = stack.enter_context(proxy_process(folder / "log", api, env=environment))
        urls = {"direct": api, "prefixwatch": ours}
        with litellm(folder, api) as peer:
            print("Time to first byte in ms. The targets at 100 messages are 2 ms and 0.25x.")
            print("messages  direct  prefixwatch adds  LiteLLM adds  ratio")
            for size in SIZES:
                times = first_bytes(urls | {"peer": peer}, size, options.rounds, options.seed)
                direct = times["direct"]
                added, theirs = times["prefixwatch"] - direct, times["peer"] - direct
                print(f"{size:8} {direct:7.2f} {added:17.2f} {theirs:13.2f} {added / theirs:6.3f}")
        report_streams(urls, process, options.seed)


if __name__ == "__main__":
    main()
