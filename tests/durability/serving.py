"""`serve` as a process, and data for it.

PREFIXWATCH_TEST_PYTHON names the interpreter of another release, to see these tests fail on it.
"""

import os
import sys
from contextlib import contextmanager

from prefixwatch.sources.storage import Storage
from tests.support.server import get, serve_process

PYTHON = os.environ.get("PREFIXWATCH_TEST_PYTHON", sys.executable)


@contextmanager
def serving(folder, data, *arguments, python=PYTHON):
    log = folder / "serve.log"
    with serve_process(log, "--data", data, *arguments, python=python, cwd=folder) as served:
        yield served


def requests_of(url):
    answer = get(f"{url}/api/report?since=520w")
    return answer.json()["totals"]["requests"] if answer.status == 200 else None


def health(url):
    return get(f"{url}/healthz").json()


def add_history(folder, data, requests, days_ago=0, span_bytes=64, parts=4):
    """Stores healthy requests, made in SQL. The next `serve` sums them, as after a crash."""
    with serving(folder, data):
        pass
    with Storage(data).open() as database:
        for part in range(parts):
            database.command(f"""
                INSERT INTO exchanges (received, writer, time, sighting, key, conversation,
                    reply_links, service, model, operation, status, output_tokens, messages)
                SELECT now64(6) - INTERVAL {days_ago} DAY AS received, 1,
                    toDateTime(received) - intDiv(number, 20), number, number + 1, number + 1,
                    [cityHash64(number)], 'history', 'claude-opus-5-5', 'generate', 200, 10,
                    randomString({span_bytes})
                FROM numbers({part * requests // parts}, {requests // parts})
            """)
        database.command("INSERT INTO heartbeats (writer) SELECT 1")
