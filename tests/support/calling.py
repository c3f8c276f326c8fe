"""One canned call through the real SDK, here or in a program of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import httpx2

import prefixwatch
from tests.support.wire import ASK, MESSAGE, mock_client

ROOT = Path(__file__).parents[2]


def call(tenant=None, message=MESSAGE, **options):
    with prefixwatch.tags(tenant=tenant):
        mock_client(lambda _: httpx2.Response(200, json=message), **options).messages.create(**ASK)


def run_script(source, *before, code=0):
    """Returns what it wrote to stderr."""
    command = [*before, sys.executable, "-c", textwrap.dedent(source)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=200)
    assert result.returncode == code, result.stderr
    return result.stderr
