"""What crosses the proxy, compared byte for byte on raw sockets."""

import gzip
import json
import random
import socket
import ssl
import struct
import subprocess
import threading
import time
import zlib
from contextlib import suppress
from itertools import accumulate, pairwise

import brotli
import pytest
import urllib3

from prefixwatch.collector.proxy import recorder
from prefixwatch.collector.proxy.upstream import Upstream
from prefixwatch.core.errors import SetupError
from tests.support.proxied import RawUpstream, connect, proxy_to, read_until

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nend"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
PATHS = pytest.mark.parametrize("path", [b"/v1/messages", b"/v1/files"])


def post(path, body=b"{}", headers=b"", host=b"proxy"):
    head = b"POST %b HTTP/1.1\r\nHost: %b\r\n%bContent-Length: %d\r\n\r\n"
    return head % (path, host, headers, len(body)) + body


def ask(url, request, ending=b"end"):
    with connect(url) as client:
        client.sendall(request)
        return read_until(client, ending)


@pytest.mark.parametrize(
    "path", [b"/v1/messages?beta=true&a=%2f+b", b"//a/../b%2Fc/./%zz;p?", b"/", b"/metrics"]
)
def test_both_directions_are_identical(path):
    headers = b"X-b: 1\r\nCookie: a\r\nx-A: caf\xe9\r\nCookie: b\r\nX-B: 2\r\nEmpty: \r\n"
    body = b'{ "a" : 1.0 }\xff\x00'
    response = (
        b"HTTP/1.1 418 Very Odd\r\nset-cookie: a\r\nZ: \xff\r\nSet-Cookie: b\r\n"
        b"Content-Length: 4\r\nA: 1\r\n\r\n\x00end"
    )
    with RawUpstream(response) as upstream, proxy_to(upstream.url) as url:
        assert ask(url, post(path, body, headers)) == response
    assert upstream.requests == [post(path, body, headers, upstream.host.encode())]


def test_our_headers_and_hop_by_hop_ones_stay_behind():
    headers = (
        b"X-Prefixwatch-Token: s\r\nx-prefixwatch-service: a\r\nX-PREFIXWATCH-VERSION: 1\r\n"
        b"Connection: keep-alive, X-Hop, content-length\r\nX-Hop: 1\r\nProxy-Authorization: p\r\n"
    )
    with RawUpstream(OK) as upstream, proxy_to(upstream.url + "/base/", token="s") as url:
        assert ask(url, post(b"/v1/messages", headers=headers)) == OK
    assert upstream.requests == [post(b"/base/v1/messages", host=upstream.host.encode())]


def test_it_talks_only_to_its_upstream():
    with RawUpstream(OK) as other:
        elsewhere = other.host.encode()
        moved = b"HTTP/1.1 307 Moved\r\nlocation: http://%b/\r\ncontent-length: 3\r\n\r\nend"
        with RawUpstream(moved % elsewhere) as upstream, proxy_to(upstream.url) as url:
            for target in (b"http://%b/x?y", b"//%b/x", b"@%b/x"):
                request = post(target % elsewhere, host=elsewhere)
                assert ask(url, request) == moved % elsewhere
            tunnel = b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n\r\n" % (elsewhere, elsewhere)
            assert ask(url, tunnel, b"}}").startswith(b"HTTP/1.1 405")
    assert other.connections == 0
    assert upstream.requests[0] == post(b"/x?y", host=upstream.host.encode())
    assert (len(upstream.requests), upstream.connections) == (3, 1)


def test_a_token_guards_everything_but_health():
    with RawUpstream(OK) as upstream, proxy_to(upstream.url, token="secret") as url:
        for headers in ({}, {"X-Prefixwatch-Token": "no"}, {"Authorization": "Bearer secret"}):
            refused = urllib3.request(
                "POST", url + "/v1/messages", body=b"x" * 5_000_000, headers=headers
            )
            assert refused.status == 401
            assert "X-Prefixwatch-Token" in refused.json()["error"]["message"]
        assert urllib3.request("HEAD", url).status == 401
        assert urllib3.request("GET", url + "/healthz").json() == {"status": "ok"}
    assert upstream.connections == 0


@PATHS
def test_each_piece_of_a_stream_arrives_before_the_next_is_sent(path):
    pieces = [CHUNKED, b"3\r\none\r\n", b"3\r\ntwo\r\n", b"0\r\nChecksum: 1\r\n\r\n"]
    seen = threading.Semaphore(0)

    def answer(connection):
        for piece in pieces:
            connection.sendall(piece)
            seen.acquire(timeout=30)

    with RawUpstream(answer) as upstream, proxy_to(upstream.url) as url, connect(url) as client:
        client.sendall(post(path))
        for piece in pieces:
            assert read_until(client, piece) == piece
            seen.release()


@pytest.mark.parametrize("seed", range(10))
def test_a_stream_is_the_same_however_its_chunks_are_cut(seed):
    rng, calls = random.Random(seed), []
    # What the chunks hold looks like chunks too.
    parts = [
        rng.choice([b"1\r\nx\r\n", b"0\r\n\r\n", b"event"]) * rng.randint(1, 4) for _ in range(40)
    ]
    chunks = [b"%x\r\n%b\r\n" % (len(part), part) for part in parts]
    wire = b"".join(chunks) + b"0\r\n\r\n"
    edges = {
        end + shift
        for end in accumulate(map(len, chunks))
        for shift in (0, 3)
        if rng.random() < 0.7
    }
    cuts = sorted({0, len(wire), *edges, *rng.sample(range(len(wire)), 20)})

    def answer(connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(CHUNKED)
        for start, end in pairwise(cuts):
            time.sleep(0.001)
            connection.sendall(wire[start:end])

    with RawUpstream(answer) as upstream, proxy_to(upstream.url, calls.append) as url:
        for _ in range(2):
            assert urllib3.request("POST", f"{url}/v1/messages", body=b"{}").data == b"".join(parts)
    assert [call.response_body for call in calls] == [b"".join(parts)] * 2
    assert upstream.connections == 1


@PATHS
@pytest.mark.parametrize("begun", [b"", CHUNKED])
def test_hanging_up_cancels_the_upstream_call(path, begun):
    asked, cancelled, calls = threading.Event(), threading.Event(), []

    def answer(connection):
        connection.sendall(begun)
        asked.set()
        try:
            connection.recv(1)
        finally:
            cancelled.set()

    with RawUpstream(answer) as upstream, proxy_to(upstream.url, calls.append) as url:
        with connect(url) as client:
            client.sendall(post(path))
            assert asked.wait(30)
            assert read_until(client, begun) == begun
        assert cancelled.wait(30)
    if path == b"/v1/messages":
        expected = (200, "") if begun else (0, "ClientDisconnected")
        assert [(call.status, call.error) for call in calls] == [expected]


def test_a_stream_that_is_cut_off_is_not_made_to_look_complete():
    def answer(connection):
        connection.sendall(CHUNKED + b"3\r\none\r\n")
        connection.shutdown(socket.SHUT_RDWR)

    calls = []
    with RawUpstream(answer) as upstream, proxy_to(upstream.url, calls.append) as url:
        assert ask(url, post(b"/v1/messages")) == CHUNKED + b"3\r\none\r\n"
    assert (calls[0].response_body, calls[0].error) == (b"one", "RemoteProtocolError")


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [(b"gzip", gzip.compress), (b"deflate", zlib.compress), (b"br", brotli.compress)],
)
def test_compression_passes_through_and_is_undone_for_the_span(encoding, compress):
    plain, calls = json.dumps({"content": ["x" * 200_000]}).encode(), []
    body, header = compress(plain), b"Content-Encoding: %b\r\n" % encoding
    response = b"HTTP/1.1 200 OK\r\n%bContent-Length: %d\r\n\r\n%b" % (header, len(body), body)
    with RawUpstream(response) as upstream, proxy_to(upstream.url, calls.append) as url:
        assert ask(url, post(b"/v1/messages", body, header), body) == response
    assert upstream.requests[0].endswith(body)
    assert calls[0].request_body == calls[0].response_body == plain


@PATHS
def test_a_chunked_upload_that_waits_for_100_continue(path):
    head = b"POST %b HTTP/1.1\r\nHost: %b\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"  # noqa: E501
    proceed, body = b"HTTP/1.1 100 Continue\r\n\r\n", b"2\r\n{}\r\n0\r\n\r\n"
    with RawUpstream(proceed + OK) as upstream, proxy_to(upstream.url) as url:
        with connect(url) as client:
            client.sendall(head % (path, b"proxy"))
            assert read_until(client, proceed) == proceed
            client.sendall(body)
            assert read_until(client, b"end") == OK
        assert upstream.requests == [head % (path, upstream.host.encode()) + body]


def test_head_pipelining_and_http_1_0():
    head = b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n"
    with RawUpstream(head) as upstream, proxy_to(upstream.url) as url:
        assert ask(url, b"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n" * 2, head * 2) == head * 2
        upstream.answer = CHUNKED + b"3\r\nend\r\n0\r\nTrailer: 1\r\n\r\n"
        assert ask(url, b"GET / HTTP/1.0\r\n\r\n").endswith(b"close\r\n\r\nend")


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"not http\r\n\r\n", 400),
        (post(b"/v1/messages", headers=b"Transfer-Encoding: chunked\r\n"), 400),
        (b"POST /v1/messages HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nz\r\n", 400),
        (b"GET / HTTP/1.1\r\nA: " + b"a" * 132_000, 431),
    ],
    ids=["garbage", "two lengths", "bad chunk", "huge head"],
)
def test_a_malformed_request_is_refused(request_bytes, status):
    with RawUpstream(OK) as upstream, proxy_to(upstream.url) as url:
        assert ask(url, request_bytes, b"}}").startswith(b"HTTP/1.1 %d" % status)
    assert upstream.connections == 0


def test_an_unreachable_upstream_is_a_502_and_a_span():
    calls = []
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with proxy_to(f"http://127.0.0.1:{unused.getsockname()[1]}", calls.append) as url:
            answer = urllib3.request("POST", url + "/v1/messages", body=b"{}")
    assert answer.status == 502
    assert "cannot be reached" in answer.json()["error"]["message"]
    assert calls[0].error == "ConnectionRefusedError"


@pytest.mark.parametrize("limit", ["MAX_BODY_BYTES", "MAX_HELD_BYTES"])
def test_bodies_past_a_limit_pass_whole(limit, monkeypatch, caplog):
    monkeypatch.setattr(recorder, limit, 1_000_000)
    body, calls = b"0123456789" * 500_000 + b"end", []
    response = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
    with RawUpstream(response) as upstream, proxy_to(upstream.url, calls.append) as url:
        assert ask(url, post(b"/v1/messages", body)) == response
        upstream.answer = OK
        assert ask(url, post(b"/v1/messages")) == OK
    assert upstream.requests[0] == post(b"/v1/messages", body, host=upstream.host.encode())
    assert [call.request_body for call in calls] == [b"", b"{}"]
    assert "not fully recorded" in caplog.text


@pytest.mark.parametrize(
    ("head", "piece"),
    [
        (b"HTTP/1.1 200 OK\r\ncontent-length: 1000000000\r\n\r\n", bytes(1_000_000)),
        (CHUNKED, b"4000\r\n%b\r\n" % bytes(0x4000)),
    ],
    ids=["plain", "chunked"],
)
def test_a_slow_client_slows_the_upstream_instead_of_filling_memory(head, piece):
    sent, stalled = [0], threading.Event()

    def answer(connection):
        connection.sendall(head)
        connection.settimeout(0.5)
        try:
            while sent[0] < 200_000_000:
                connection.sendall(piece)
                sent[0] += len(piece)
                time.sleep(0.0005)  # so that the proxy reads whole chunks
        finally:
            stalled.set()

    with RawUpstream(answer) as upstream, proxy_to(upstream.url) as url, connect(url) as client:
        client.sendall(post(b"/v1/files"))
        assert stalled.wait(60)
    assert sent[0] < 50_000_000


def test_tls_is_verified(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with RawUpstream(OK, tls) as upstream:
        with proxy_to(upstream.url) as url:
            assert b"not trusted" in ask(url, post(b"/v1/messages"), b"}}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with proxy_to(upstream.url) as url:
            assert ask(url, post(b"/v1/messages")) == ask(url, post(b"/v1/files")) == OK
    assert (len(upstream.requests), upstream.connections) == (2, 2)


@pytest.mark.parametrize(
    "url", ["a.invalid", "ftp://a.invalid:1", "http://u:p@a.invalid", "http://a.invalid?b", "http:"]
)
def test_a_bad_upstream_is_named(url):
    with pytest.raises(SetupError, match="should be a URL"):
        Upstream(url)


def test_a_reset_does_not_end_a_response_that_has_no_length():
    read = threading.Event()

    def answer(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\none")
        read.wait(10)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    calls = []
    with (
        RawUpstream(answer) as upstream,
        proxy_to(upstream.url, calls.append) as url,
        connect(url) as client,
    ):
        client.sendall(post(b"/v1/messages"))
        read_until(client, b"one\r\n")
        read.set()
        assert read_until(client, b"0\r\n\r\n") == b""
    assert calls[0].error == "RemoteProtocolError"


def test_a_stop_delivers_the_end_of_a_response_to_a_slow_client():
    response = b"HTTP/1.1 200 OK\r\ncontent-length: 1000000\r\n\r\n" + b"x" * 1_000_000
    received = bytearray()

    def read_slowly():
        with suppress(TimeoutError):
            while data := client.recv(16384):
                received.extend(data)
                time.sleep(0.01)

    reader = threading.Thread(target=read_slowly)
    with RawUpstream(response) as upstream, socket.socket() as client:
        # As on a network. Loopback's own buffers would take the whole response.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        client.settimeout(3)
        with proxy_to(upstream.url) as url:
            client.connect(("127.0.0.1", int(url.rpartition(":")[2])))
            client.sendall(post(b"/v1/messages"))
            received.extend(client.recv(1))
            reader.start()
        reader.join()
    assert len(received) == len(response)
