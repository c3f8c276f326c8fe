import gzip
import json
import threading
import zlib
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import lz4.frame
import pytest
import zstandard
from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status
from prometheus_client import CollectorRegistry

from prefixwatch.collector.receiver import endpoint
from prefixwatch.collector.receiver.endpoint import add_receiver
from prefixwatch.core.otlp import MAX_REQUEST_BYTES, BadRequest, Unavailable
from prefixwatch.core.server.access import Access
from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import application, serving
from tests.support.incidents import edited_system
from tests.support.server import eventually, post
from tests.support.spans import otlp_message

JSON = {"Content_Type": "application/json"}


@pytest.fixture
def receiver():
    """Its sink keeps each batch, waits for `open`, and refuses the bodies b"bad" and b"away"."""
    state = SimpleNamespace(batches=[], open=threading.Event())
    state.open.set()

    def sink(requests):
        state.batches.append(list(requests))
        state.open.wait()
        if b"away" in requests:
            raise Unavailable("away")
        return {at: BadRequest("bad") for at, body in enumerate(requests) if body == b"bad"}

    metrics = CollectorRegistry()
    app = application(Access(), metrics, lambda: {"status": "ok"})
    add_receiver(app, sink, metrics)
    with listen(Address("127.0.0.1", 0), None) as listener, serving(app, listener):
        state.url = local_url(listener)
        yield state
        state.open.set()


def test_json_and_gzip_give_what_protobuf_does(receiver, simulator):
    message = otlp_message(edited_system(simulator))
    document = MessageToDict(message)
    for resource in document["resourceSpans"]:
        for span in resource["scopeSpans"][0]["spans"]:
            span |= {name: b64decode(span[name]).hex().upper() for name in ("traceId", "spanId")}
            span |= {"startTimeUnixNano": int(span["startTimeUnixNano"]), "unknown": {"a": [1]}}
        resource["scopeSpans"].append({"scope": {"name": "other"}, "spans": [{"traceId": "?"}]})
    as_json, as_protobuf = json.dumps(document).encode(), message.SerializeToString()

    answer = post(receiver.url, gzip.compress(as_json), Content_Encoding="gzip", **JSON)
    assert (answer.status, answer.json()) == (200, {})
    answer = post(receiver.url, gzip.compress(as_protobuf), Content_Encoding="gzip")
    assert (answer.status, answer.data) == (200, b"")
    assert answer.headers["Content-Type"] == "application/x-protobuf"
    assert receiver.batches == [[as_protobuf], [as_protobuf]]


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("gzip", gzip.compress), ("zstd", zstandard.compress), ("lz4", lz4.frame.compress)],
)
def test_a_compressed_body_is_taken_whole_or_refused(receiver, encoding, compress):
    def status(body):
        return post(receiver.url, body, Content_Encoding=encoding).status

    first, second = bytes(range(256)) * 2000, b"a second frame"
    assert status(compress(first) + compress(second)) == 200
    assert status(compress(first)[:-5]) == status(b"not compressed") == 400
    assert status(compress(bytes(2**20)) * 65) == 413
    assert receiver.batches == [[first + second]]


def test_deflate_is_taken_whole_or_refused(receiver):
    bodies = [zlib.compress(b"spans"), zlib.compress(b"spans")[:-1], zlib.compress(b"a") * 2]
    bodies.append(zlib.compress(bytes(MAX_REQUEST_BYTES + 1), 1))
    answers = [post(receiver.url, body, Content_Encoding="deflate").status for body in bodies]
    assert (answers, receiver.batches) == ([200, 400, 400, 413], [[b"spans"]])


def test_only_what_may_pass_is_marked_for_retry(receiver):
    answer = post(receiver.url, b"bad")
    assert (answer.status, Status.FromString(answer.data).message) == (400, "bad")
    answer = post(receiver.url, b"away")
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
    assert post(receiver.url, b"x", Content_Type="text/plain").status == 415
    assert post(receiver.url, b"x", Content_Encoding="br").status == 415
    assert post(receiver.url, gzip.compress(b"x")[:-4], Content_Encoding="gzip").status == 400
    answer = post(receiver.url, b'{"resourceSpans": 1}', **JSON)
    assert answer.status == 400
    assert "resourceSpans" in answer.json()["message"]


def test_requests_that_wait_share_a_write_but_not_a_fate(receiver):
    receiver.open.clear()
    with ThreadPoolExecutor(8) as threads:
        first = threads.submit(post, receiver.url, b"first")
        eventually(lambda: receiver.batches)
        rest = [threads.submit(post, receiver.url, body) for body in (b"a", b"bad", b"b")]
        with pytest.raises(TimeoutError):
            first.result(0.5)
        receiver.open.set()
    assert [answer.result().status for answer in (first, *rest)] == [200, 200, 400, 200]
    assert len(receiver.batches) < 4


def test_memory_for_waiting_requests_is_bounded(receiver, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_HELD_BYTES", 1500)
    receiver.open.clear()
    with ThreadPoolExecutor() as threads:
        first = threads.submit(post, receiver.url, bytes(1000))
        eventually(lambda: receiver.batches)
        assert post(receiver.url, bytes(1000)).status == 503
        receiver.open.set()
    assert first.result().status == post(receiver.url, bytes(1000)).status == 200


def test_a_body_without_a_length_is_cut_off_at_the_limit(receiver):
    chunks = (bytes(2**20) for _ in range(MAX_REQUEST_BYTES // 2**20 + 1))
    assert post(receiver.url, chunks).status == 413
    assert not receiver.batches
