"""The pipeline as fixtures: a database, a processor, the whole server, and a webhook to alert."""

import json
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

from prefixwatch.alerts.settings import Alerting
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.pipeline.replays import Replays
from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.support.spans import otlp


@pytest.fixture
def storage(tmp_path):
    yield Storage(tmp_path / "data")
    # pytest keeps the folders of its last runs, and each reserve takes real room.
    (tmp_path / "data" / "reserve").unlink(missing_ok=True)


@pytest.fixture(scope="session")
def migrated_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated")
    with Storage(folder).open_for_processing():
        pass
    (folder / "reserve").unlink(missing_ok=True)
    return folder


@pytest.fixture
def migrated_storage(storage, migrated_folder):
    """A copy opens in a fifth of the time that the migrations take."""
    shutil.copytree(migrated_folder, storage.folder, symlinks=True)
    return storage


@pytest.fixture
def database(migrated_storage):
    """Empty and migrated."""
    with migrated_storage.open_for_processing() as database:
        yield database


@pytest.fixture
def pipeline(database):
    with Pipeline(database) as pipeline:
        yield pipeline


@pytest.fixture
def server(migrated_storage, webhook):
    """`serve`, in this process, alerting to the `webhook` fixture."""
    with run_server(migrated_storage, alerting=Alerting(webhook=webhook.url)) as server:
        yield server


@pytest.fixture
def webhook():
    with running_webhook() as receiver:
        yield receiver


@contextmanager
def running_webhook():
    with Webhook() as receiver:
        thread = threading.Thread(target=receiver.serve_forever, args=[0.01])
        thread.start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
            thread.join()


class Webhook(ThreadingHTTPServer):
    """Answers with `status`. `bodies` has what it accepted, and `refused` what it did not."""

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _WebhookHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.status, self.bodies, self.refused = 200, [], []

    @property
    def alerts(self):
        return [alert for body in self.bodies for alert in body["alerts"]]


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        status = self.server.status
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (self.server.bodies if status == 200 else self.server.refused).append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def no_replay(monkeypatch):
    """For tests of much traffic that read no opportunity, where replays would take most time."""
    monkeypatch.setattr(Replays, "catch_up", lambda *_: False)


def feed(pipeline, *batches):
    """Stores each list of exchanges, and waits until every view shows it."""
    for exchanges in batches:
        assert pipeline.store([otlp(exchanges)]) == {}
        pipeline.settle()


def post(url, body, **headers):
    """Sends bytes to /v1/traces, as protobuf unless `Content_Type` says otherwise."""
    headers = {"Content_Type": "application/x-protobuf"} | headers
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return urllib3.request(
        "POST", f"{url}/v1/traces", body=body, headers=headers, retries=False, timeout=60
    )


def get(url, **headers):
    return urllib3.request("GET", url, headers=headers, retries=False, timeout=60)


def eventually(check, seconds=30):
    """What `check` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def serve_process(log, *arguments, name="serve", python=sys.executable, **popen):
    """`prefixwatch NAME` on a free port, logging to the file `log`. Gives the process and URL."""
    command = [python, "-m", "prefixwatch", name, "--listen", "127.0.0.1:0", *arguments]
    return listening(log, command, **popen)


@contextmanager
def listening(log, command, **popen):
    with log.open("w") as output, subprocess.Popen(command, stderr=output, **popen) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"Listening on (\S+),", log.read_text())

        try:
            yield process, eventually(address, 60)[1]
        finally:
            process.terminate()
