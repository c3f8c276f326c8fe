"""`prefixwatch audit` on a capture file, beside only parsing its lines with orjson.

    python -m benchmarks.audit [--megabytes 1000] [--rounds 3] [SCENARIO...]

Each side is a process of its own, start-up included, and they take turns. The figures are medians
of CPU time, and of wall time where they say so. The traffic is simulated: half of it streamed, a
fifth not ASCII, with a few images.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import click

from benchmarks.audit.traffic import Mix, write_traffic

VARIED = (1, 2, 3, 5, 10, 20, 50, 150)
SCENARIOS = {
    "1%": Mix(VARIED),
    "100%": Mix(VARIED, broken=1),
    "long": Mix((1000,), broken=0),
    "short": Mix((1, 2, 3), tools=0),
    "no-responses": Mix(VARIED, responses=False),
}
PARSE = "import orjson, sys\nfor line in open(sys.argv[1], 'rb', 2**20): orjson.loads(line)"


def measure(arguments: list[str], output: Path) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes. A child's peak starts at our own size."""
    # As after `pip install`, bytecode is compiled once.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    began = time.monotonic()
    with output.open("wb") as file:
        process = subprocess.Popen(
            [sys.executable, *arguments], stdout=file, env=environment, stderr=subprocess.DEVNULL
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, time.monotonic() - began, peak / 1e6


@click.command(help=__doc__)
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--megabytes", default=1000, show_default=True)
@click.option("--rounds", default=3, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(scenarios: tuple[str, ...], megabytes: int, rounds: int, seed: int) -> None:
    click.echo(
        "| Traffic | Requests | Broken | orjson | audit | Ratio | In wall time | Peak memory |"
    )
    click.echo("|---" * 8 + "|")
    for name in scenarios or SCENARIOS:
        with tempfile.TemporaryDirectory() as folder:
            path, output, mix = Path(folder, "traffic.jsonl"), Path(folder, "out"), SCENARIOS[name]
            broken = write_traffic(path, mix, megabytes * 10**6, seed)
            sides = ["-c", PARSE, str(path)], ["-m", "prefixwatch", "audit", "--json", str(path)]
            write_traffic(small := Path(folder, "warm-up.jsonl"), mix, 1, seed)
            measure([*sides[1][:-1], str(small)], output)
            runs = [[measure(side, output) for side in sides] for _ in range(rounds)]
            found = json.loads(output.read_text())
        if found["errors"] or len(found["mismatches"]) != broken:
            raise click.ClickException(f"audit gave the wrong answer on {name}")
        parse, audit = (median(run[side][0] for run in runs) for side in (0, 1))
        wall = median(run[1][1] / run[0][1] for run in runs)
        click.echo(
            f"| {name} | {found['totals']['requests']:,} | {len(found['mismatches']):,} "
            f"| {parse:.2f} s | {audit:.2f} s | {audit / parse:.1f} | {wall:.1f} "
            f"| {max(run[1][2] for run in runs):.0f} MB |"
        )


if __name__ == "__main__":
    main()
