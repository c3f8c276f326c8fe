"""`serve` as a process, given hostile bodies and no room to write."""

import gzip
import re
import resource
import sys
from pathlib import Path

import pytest

from prefixwatch.core.otlp import MAX_REQUEST_BYTES
from tests.support.incidents import edited_system
from tests.support.server import eventually, get, post, serve_process
from tests.support.spans import nested, otlp, with_span

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses prlimit and /proc")

GZIP, JSON = {"Content_Encoding": "gzip"}, {"Content_Type": "application/json"}
MAX_MEMORY = 1.5 * 2**30


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    with serve_process(folder / "log", "--data", folder / "data") as served:
        yield served


def spans_json(spans):
    return (
        b'{"resourceSpans":[{"scopeSpans":[{"scope":{"name":"prefixwatch"},"spans":[%s]}]}]}'
        % spans
    )


MANY = MAX_REQUEST_BYTES // 2 - 100
HOSTILE = {
    "oversized": (lambda: bytes(MAX_REQUEST_BYTES + 1), {}, 413),
    "4 GiB in gzip": (lambda: gzip.compress(bytes(2**24)) * 256, GZIP, 413),
    "empty resources": (lambda: b"\x0a\x00" * MANY, {}, 413),
    "empty attributes": (lambda: with_span(b"\x4a\x00" * MANY), {}, 413),
    "empty list items": (lambda: with_span(nested(9, 2, 5, payload=b"\x0a\x00" * MANY)), {}, 413),
    "empty JSON spans": (lambda: spans_json(b"{}," * (MANY // 2) + b"{}"), JSON, 413),
    "nested JSON": (lambda: b'{"a":' + b"[" * 10**6, JSON, 400),
    "nested scope": (lambda: nested(1, 2, 1, 3, 2, *[5, 1] * 2000, payload=b""), {}, 400),
    "nested attribute, unread": (
        lambda: with_span(nested(9, 2, *[5, 1] * 2000, payload=b"")),
        {},
        200,
    ),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_bodies_take_bounded_memory(served, name):
    (process, url), (body, headers, status) = served, HOSTILE[name]
    assert post(url, body(), **headers).status == status
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    assert int(peak[1]) * 1024 < MAX_MEMORY
    assert get(f"{url}/healthz").status == 200


def test_no_room_to_write_is_a_retryable_refusal(served, simulator):
    (process, url), spans = served, otlp(edited_system(simulator))
    unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100, unlimited[1]))
    assert post(url, spans).status == 503
    assert "storing" in get(f"{url}/healthz").json()["failing"]
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert post(url, spans).status == 200
    eventually(lambda: get(f"{url}/api/mismatches").json()["mismatches"])
    eventually(lambda: get(f"{url}/healthz").status == 200)
