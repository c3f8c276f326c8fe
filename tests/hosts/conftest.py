"""One `serve` and one simulated API for every test. Each test is a service of its own."""

import os
import re
import secrets
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from prefixwatch.simulator import Simulator
from tests.support.calling import ROOT
from tests.support.kafka.broker import free_port
from tests.support.server import eventually, get, serve_process
from tests.support.simulated import API_KEY

TOKEN, ADMIN_TOKEN = "sending-token", "admin-token"
OUTSIDE = {k: v for k, v in os.environ.items() if not re.match("PREFIXWATCH_|OTEL_|ANTHROPIC_", k)}


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    tokens = {"PREFIXWATCH_TOKEN": TOKEN, "PREFIXWATCH_ADMIN_TOKEN": ADMIN_TOKEN}
    with serve_process(folder / "log", "--data", folder / "data", env=OUTSIDE | tokens) as (_, url):
        yield url


@pytest.fixture(scope="session")
def api():
    with Simulator().serve() as url:
        yield url


@pytest.fixture
def site(serve, api, tmp_path):
    with ExitStack() as stack:
        yield Site(serve, api, tmp_path, stack)


class Site:
    """Starts one service's programs, and reads what `serve` has made of their calls."""

    def __init__(self, serve, api, folder, stack):
        self.serve, self.folder, self.stack = serve, folder, stack
        self.service = f"service-{secrets.token_hex(4)}"
        self.token, self.port = TOKEN, free_port()
        self.env = OUTSIDE | {
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": api,
            "OTEL_SERVICE_NAME": self.service,
            "PREFIXWATCH_ENDPOINT": serve,
            "PREFIXWATCH_TOKEN": TOKEN,
            "PYTHONPATH": str(Path(__file__).with_name("apps")),
            "XDG_RUNTIME_DIR": str(folder),
            "XDG_STATE_HOME": str(folder / "state"),
        }

    def start(self, *words, install="hosts", **variables):
        """Runs a program from build/INSTALL. A variable that is None is unset."""
        programs = ROOT / "build" / install / "bin"
        assert programs.exists(), "run `make test-hosts`"
        env = self.env | {"PATH": f"{programs}:{OUTSIDE['PATH']}:/usr/sbin"} | variables
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                list(map(str, words)),
                env={name: str(value) for name, value in env.items() if value is not None},
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.stack.callback(_end, process)
        return process

    def run(self, *words, **options):
        assert self.start(*words, **options).wait(200) == 0, self.log

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def await_log(self, text, count=1):
        try:
            eventually(lambda: self.log.count(text) >= count, 200)
        except AssertionError:
            pytest.fail(f"no {text!r} in:\n{self.log}")

    def await_port(self, process, port):
        def listening():
            assert process.poll() is None, self.log
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        eventually(listening, 200)

    def read(self, path):
        url = f"{self.serve}/api/{path}?service={self.service}"
        return get(url, Authorization=f"Bearer {ADMIN_TOKEN}").json()

    def found(self):
        """How many requests `serve` has, and its mismatches by cause."""
        causes = Counter(x["cause"] for x in self.read("mismatches")["mismatches"])
        return self.read("report")["totals"]["requests"], dict(causes)

    def expect(self, conversations, others=0):
        """That each of `agent`'s conversations arrived whole, and had its edit named."""
        wanted = 2 * conversations + others, {"system_rerendered": conversations}
        deadline = time.monotonic() + 30
        while (found := self.found()) != wanted and time.monotonic() < deadline:
            time.sleep(0.5)  # a report is too costly to ask for without a pause
        assert found == wanted, self.log


def _end(process):
    """With its children, which are in its group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
