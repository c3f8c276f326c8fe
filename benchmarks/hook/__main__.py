"""What the hook costs, beside opentelemetry-instrumentation-anthropic with its defaults.

Run it as `python -m benchmarks.hook`. The traffic is simulated.
"""

import json
import os
import subprocess
import sys
import threading
import tracemalloc
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path
from statistics import mean, median

import click
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.hook.worker import CALLS
from prefixwatch.collector.builder import Builder
from prefixwatch.collector.call import Call

ROOT = Path(__file__).parents[2]
PEER = "opentelemetry-instrumentation-anthropic==0.62.4"
SHARED = ("anthropic", "opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http")

# Messages, streamed, never seen, and the most that we may cost as a share of the peer's cost.
CASES = [
    (10, False, False, 1.0),
    (10, True, False, 1.0),
    (100, False, False, 0.4),
    (100, True, False, 0.4),
    (1000, False, False, 0.4),
    (1000, True, False, 0.4),
    (10, False, True, 0.5),
    (100, False, True, 0.5),
    (1000, False, True, 0.5),
]
IMPORT_SCRIPT = """
import time, anthropic, opentelemetry.sdk.trace
began = time.process_time()
import prefixwatch
prefixwatch.instrument()
print((time.process_time() - began) * 1000)
from prefixwatch.collector.call import Call
from prefixwatch.collector.hook.options import options
def export():
    options.exporter.submit(Call(request_body=b"{}"))
    assert prefixwatch.flush()
for count in (1, 100):
    began = time.process_time()
    for _ in range(count):
        export()
    print((time.process_time() - began) * 1000 / count)
"""


class Collector(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bodies.append(body)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


def span_kilobytes(bodies):
    """The mean of the timed calls, which come last."""
    sizes = [
        span.ByteSize()
        for body in bodies
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for span in group.scope_spans[0].spans
    ]
    assert len(sizes) > CALLS, "a contender lost spans"
    return mean(sizes[-CALLS:]) / 1000


def install_peer():
    uv, folder = Path(sys.executable).with_name("uv"), ROOT / "build" / "peer"
    python = folder / "bin" / "python"
    pins = [f"{name}=={version(name)}" for name in SHARED]
    subprocess.run([uv, "venv", "-q", "--allow-existing", "-p", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", python, PEER, *pins], check=True)
    return python


def compare(server, environment, rounds, cases):
    pythons = {"prefixwatch": sys.executable, "peer": install_peer()}
    cpu = {(case, name): [] for case in cases for name in pythons}
    sizes = {}
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = {
            name: stack.enter_context(
                subprocess.Popen(
                    [python, "-m", "benchmarks.hook.worker", name],
                    cwd=ROOT,
                    env=environment,
                    **pipes,
                )
            )
            for name, python in pythons.items()
        }
        for _ in range(rounds):
            for case, name in cpu:
                server.bodies = []
                print(json.dumps(case[:3]), file=workers[name].stdin, flush=True)
                cpu[case, name].append(float(workers[name].stdout.readline()))
                sizes[case[:3], name] = span_kilobytes(server.bodies)

    for case in cases:
        length, stream, unseen, share = case
        label = f"CPU ms, {length} messages" + ", streamed" * stream + ", never seen" * unseen
        ours, peer = (median(cpu[case, name]) for name in pythons)
        yield label, ours, peer, peer * share
    for length in sorted({case[0] for case in cases} - {10}):
        ours, peer = (sizes[(length, False, False), name] for name in pythons)
        yield f"Span KB, {length} messages", ours, peer, peer / 25


def memo_megabytes():
    """The peak, over more distinct messages and batched requests than the memos can hold."""
    builder = Builder("simulated")
    tracemalloc.start()
    for number in range(150):
        messages = [{"role": "user", "content": f"{number} {n}"} for n in range(1000)]
        builder.build(Call(request_body=json.dumps({"messages": messages}).encode()))
        requests = [{"custom_id": str(n), "params": {"messages": messages[:9]}} for n in range(150)]
        batch = Call(
            url="/v1/messages/batches",
            request_body=json.dumps({"requests": requests}).encode(),
            response_body=b'{"id": "%d"}' % number,
        )
        builder.build(batch)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


@click.command(help=__doc__)
@click.option("--rounds", default=7, show_default=True)
@click.option("--messages", type=int, multiple=True, help="Only histories of this length.")
def main(rounds, messages):
    cases = [case for case in CASES if not messages or case[0] in messages]
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        environment = {
            "PATH": os.environ["PATH"],
            "PREFIXWATCH_TOKEN": "simulated",
            "PREFIXWATCH_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            # Or the peer would be charged for the SDK's own span under its one.
            "ANTHROPIC_OPEN_TELEMETRY": "false",
        }
        rows = list(compare(server, environment, rounds, cases))
        command = [sys.executable, "-c", IMPORT_SCRIPT]
        runs = [subprocess.check_output(command, env=environment).split() for _ in range(rounds)]
        imported, first, alone = (median(map(float, column)) for column in zip(*runs, strict=True))
        server.shutdown()
    rows += [("Memo MB", memo_megabytes(), None, 64), ("Import ms", imported, None, 100)]

    click.echo(f"{'Hook':36}{'prefixwatch':>12}{'peer':>10}{'target':>10}")
    for label, ours, peer, target in rows:
        other = "" if peer is None else f"{peer:.2f}"
        verdict = "met" if ours <= target else "MISSED"
        click.echo(f"{label:36}{ours:12.2f}{other:>10}{target:10.2f}  {verdict}")
    click.echo(f"The first client or call of a process loads the exporter: {first:.0f} ms.")
    click.echo(
        f"The rows above share an export among {CALLS} calls. Alone, one takes {alone:.2f} ms."
    )


if __name__ == "__main__":
    main()
