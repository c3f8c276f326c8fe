"""The time to a reply's first event, one call at a time."""

import random
import socket
import time
from contextlib import ExitStack
from statistics import median

import click

from benchmarks.hook.traffic import Traffic
from benchmarks.proxy.traffic import END, request_bytes
from tests.support.proxied import connect, read_until

SIZES = (10, 100, 1000)
WARM_UP = 5


def report_first_bytes(urls, rounds, seed):
    click.echo("Time to first byte in ms. The targets at 100 messages are 2 ms and 0.25x.")
    click.echo("messages  direct  prefixwatch adds  LiteLLM adds  ratio")
    for size in SIZES:
        times = first_bytes(urls, size, rounds, seed)
        direct = times["direct"]
        ours, theirs = times["prefixwatch"] - direct, times["peer"] - direct
        click.echo(f"{size:8} {direct:7.2f} {ours:17.2f} {theirs:13.2f} {ours / theirs:6.3f}")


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
