"""What `prefixwatch proxy` adds to a call, beside a direct call and LiteLLM's proxy.

Run it as `python -m benchmarks.proxy`, on Linux. The traffic is simulated.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from benchmarks.proxy.first_byte import report_first_bytes
from benchmarks.proxy.streams import report_streams
from tests.support.litellm import ROOT, litellm
from tests.support.proxied import proxy_process


@contextmanager
def upstream():
    command = [sys.executable, "-m", "benchmarks.proxy.upstream"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@click.command(help=__doc__)
@click.option("--rounds", default=41, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--only", type=click.Choice(["first-byte", "streams"]))
def main(rounds, seed, only):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api = stack.enter_context(upstream())
        environment = os.environ | {"PREFIXWATCH_ENDPOINT": api}
        process, ours = stack.enter_context(proxy_process(folder / "log", api, env=environment))
        urls = {"direct": api, "prefixwatch": ours}
        if only != "streams":
            subprocess.run(["make", "--silent", "build/litellm"], cwd=ROOT, check=True)
            with litellm(folder, api) as peer:
                report_first_bytes(urls | {"peer": peer}, rounds, seed)
        if only != "first-byte":
            report_streams(urls, process, seed)


if __name__ == "__main__":
    main()
