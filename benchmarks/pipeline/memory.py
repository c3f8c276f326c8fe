"""The memory of a real `serve` while it is sent batches over HTTP. Linux only."""

import re
import time
from pathlib import Path

import click

from benchmarks.pipeline.traffic import Traffic
from prefixwatch.processors.store.database import chunks
from tests.support.server import post, serve_process
from tests.support.spans import otlp

BATCH, BATCHES_A_READING, READINGS = 5000, 20, 5


def memory(folder: Path, log: Path) -> None:
    # A folder that is used again must not get the same requests again.
    traffic = Traffic(seed=time.time_ns(), live=5000, broken=0.01)
    with serve_process(log, "--data", str(folder)) as (process, url):
        print(f"\nMemory of serve\n  {'at the start':24} {_mebibytes(process.pid, 'VmRSS'):,} MiB")
        for exchanges in chunks(traffic.earlier()):
            post(url, otlp(exchanges))
        for sent in range(1, READINGS * BATCHES_A_READING + 1):
            if (status := post(url, traffic.batch(BATCH)).status) != 200:
                raise click.ClickException(f"serve answered {status}")
            if sent % BATCHES_A_READING == 0:
                now, peak = _mebibytes(process.pid, "VmRSS"), _mebibytes(process.pid, "VmHWM")
                print(f"  {f'after {sent * BATCH:,} spans':24} {now:,} MiB, peak {peak:,} MiB")


def _mebibytes(pid: int, name: str) -> int:
    [kibibytes] = re.findall(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) // 1024
