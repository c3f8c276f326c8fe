"""Where spans go, under which key, and what happens when they cannot."""

import json
import logging
import multiprocessing
import os
import socket
import stat
import subprocess
import sys
import textwrap
from pathlib import Path

import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import prefixwatch
from prefixwatch.collector import keys
from prefixwatch.collector.call import Call
from prefixwatch.collector.export import exporter, sender
from prefixwatch.collector.export.destination import Destination
from prefixwatch.collector.export.outbox import Letter, Outbox
from tests.support.hooked import attributes_of
from tests.support.wire import ASK, MESSAGE, mock_client

DROP = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "messages.1"}


def call(message=MESSAGE, **options):
    mock_client(lambda _: httpx2.Response(200, json=message), **options).messages.create(**ASK)


def run_script(source):
    """Returns what it wrote to stderr."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


@pytest.fixture
def bound_socket():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


def test_spans_leave_without_a_flush(hooked):
    call()
    assert hooked.arrived.wait(30)


@pytest.mark.parametrize("own", [True, False])
def test_each_backend_gets_only_its_own_credentials(span_catcher, monkeypatch, own):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{span_catcher.url}/vendor/")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-vendor-key=a%20b")
    monkeypatch.setenv("PREFIXWATCH_TOKEN", "token")
    if not own:
        monkeypatch.delenv("PREFIXWATCH_ENDPOINT")
    prefixwatch.instrument()
    call()
    assert prefixwatch.flush()
    ((path, headers, _),) = span_catcher.posts
    assert (path, headers["authorization"], headers["x-vendor-key"]) == (
        ("/v1/traces", "Bearer token", None) if own else ("/vendor/v1/traces", None, "a b")
    )


@pytest.mark.parametrize(
    ("endpoint", "name"),
    [
        ("", "http://127.0.0.1:4318/v1/traces"),
        ("watch:4318", "http://watch:4318/v1/traces"),
        ("https://me:secret@watch/v1/traces/?key=secret", "https://watch/v1/traces"),
    ],
)
def test_endpoints_as_people_write_them(span_catcher, monkeypatch, endpoint, name):
    monkeypatch.setenv("PREFIXWATCH_ENDPOINT", endpoint)
    assert Destination().name == name  # nothing is sent


def test_the_service_comes_from_the_call_or_the_environment(span_catcher, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "agent")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=v7,team=search")
    shared = exporter.Exporter()
    for service, version in [("", ""), ("caller", "v1"), ("other", "")]:
        shared.submit(Call(request_body=b"{}", service=service, version=version, client_key=b"k"))
    shared.close()
    resources = [attributes_of(group.resource) for group in span_catcher.resource_spans]
    assert [(r["service.name"], r.get("service.version"), r["team"]) for r in resources] == [
        ("agent", "v7", "search"),
        ("caller", "v1", "search"),
        ("other", None, "search"),
    ]


def test_the_key_is_the_setting_else_the_api_key_else_a_private_file(hooked, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    for api_key in ("one", "one", "two"):
        call(api_key=api_key)
    for _ in range(2):
        keys.machine_key.cache_clear()
        call(api_key=None, auth_token="rotates")
        prefixwatch.flush()
    monkeypatch.setenv("PREFIXWATCH_KEY", "shared")
    prefixwatch.instrument()
    for api_key in ("one", "two"):
        call(api_key=api_key)

    for field in ("key_id", "messages"):
        values = [getattr(exchange, field) for exchange in hooked.exchanges()]
        assert [values.index(value) for value in values] == [0, 0, 2, 3, 3, 5, 5]
    (file,) = (tmp_path / "state" / "prefixwatch").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_dead_collector_gets_one_warning(span_catcher, bound_socket, monkeypatch, caplog):
    monkeypatch.setenv("PREFIXWATCH_ENDPOINT", f"127.0.0.1:{bound_socket.getsockname()[1]}")
    prefixwatch.instrument()
    for _ in range(3):
        call()
        assert not prefixwatch.flush()
    prefixwatch.uninstrument()
    (warning,) = [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]
    assert "nothing is listening" in warning


def test_a_silent_collector_is_given_up_on(span_catcher, bound_socket, monkeypatch, caplog):
    bound_socket.listen()
    monkeypatch.setenv("PREFIXWATCH_ENDPOINT", f"127.0.0.1:{bound_socket.getsockname()[1]}")
    prefixwatch.instrument()
    call()
    prefixwatch.uninstrument()
    assert "stopped before" in caplog.text


def test_an_outage_drops_healthy_spans_first_and_reports_them(span_catcher, monkeypatch, caplog):
    monkeypatch.setattr(sender, "OUTBOX_BYTES", 5000)
    span_catcher.status = 503
    prefixwatch.instrument()
    call(MESSAGE | {"input_transformations": [DROP]})
    for _ in range(20):
        call()
    assert not prefixwatch.flush()
    span_catcher.status = 200

    exchanges = span_catcher.exchanges()
    dropped = attributes_of(span_catcher.resource_spans[-1].resource)["prefixwatch.dropped_spans"]
    assert exchanges[0].transformations == 1
    assert dropped == 21 - len(exchanges) > 0
    assert "has dropped" in caplog.text


def test_refused_spans_are_counted_and_not_resent(hooked):
    hooked.status = 400
    call()
    assert not prefixwatch.flush()
    refusal = ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    hooked.status, hooked.answer = 200, refusal.SerializeToString()
    call()
    assert not prefixwatch.flush()
    hooked.answer = b""
    call()
    assert len(hooked.exchanges()) == 2
    assert attributes_of(hooked.resource_spans[-1].resource)["prefixwatch.dropped_spans"] == 2


def test_the_outbox_keeps_its_order_and_its_bound():
    outbox = Outbox(max_bytes=3)
    dropped = [outbox.add(Letter(c.encode(), "", "", c.isupper())) for c in "aBcdEf"]
    assert dropped == [0, 0, 0, 1, 1, 1]
    taken = outbox.take(2)
    assert [outbox.add(Letter(c.encode(), "", "", True)) for c in "GH"] == [0, 0]
    assert outbox.put_back(taken) == 2
    assert b"".join(letter.span for letter in outbox.take(9)) == b"EGH"


def test_a_full_backlog_loses_nothing(hooked, monkeypatch):
    monkeypatch.setattr(exporter, "BACKLOG_BYTES", 0)
    for _ in range(10):
        call()
    assert len(hooked.exchanges()) == 10


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forks_and_exit_export_each_call_once(span_catcher):
    stderr = run_script("""
        import multiprocessing, os, httpx2, prefixwatch
        from tests.support.wire import ASK, MESSAGE, Chunks, mock_client, sse, stream_events

        body = Chunks([sse(stream_events(MESSAGE))])
        client = mock_client(lambda _: httpx2.Response(200, stream=body))

        def begin(name):
            with prefixwatch.tags(tenant=name):
                return client.messages.create(**ASK, stream=True)

        prefixwatch.instrument()
        list(begin("before"))
        stream = begin("open")
        if os.fork() == 0:
            list(begin("fork"))
            raise SystemExit
        os.wait()
        child = multiprocessing.get_context("fork").Process(target=lambda: list(begin("worker")))
        child.start()
        child.join()
        list(begin("after"))
    """)
    tenants = sorted(exchange.tenant for exchange in span_catcher.exchanges())
    assert tenants == ["after", "before", "fork", "open", "worker"]
    resources = [attributes_of(group.resource) for group in span_catcher.resource_spans]
    assert len({resource["service.instance.id"] for resource in resources}) == 3
    assert "prefixwatch" not in stderr


def test_importing_loads_nothing_heavy(span_catcher):
    stderr = run_script("""
        import sys, prefixwatch
        assert not {"anthropic", "msgspec", "opentelemetry"} & sys.modules.keys()
        prefixwatch.instrument()
        assert "botocore" not in sys.modules
        from botocore.endpoint import Endpoint
        assert Endpoint._send.__wrapped__
    """)
    assert not stderr


def test_calls_built_together_keep_their_keys_and_survive_a_bad_one(span_catcher, monkeypatch):
    monkeypatch.delenv("PREFIXWATCH_KEY", raising=False)
    body = json.dumps(ASK).encode()
    calls = [Call(request_body=body, client_key=k.encode(), tenant=k) for k in "aaaba"]
    calls[1].request_headers = None  # stands for a fault in the builder
    waiting = exporter.Exporter()
    for one in calls:
        waiting._backlog.put(one)
    waiting.start()
    waiting.close()
    exchanges = span_catcher.exchanges()
    assert [exchange.tenant for exchange in exchanges] == list("aaba")
    assert [x.key_id == exchanges[0].key_id for x in exchanges] == [True, True, False, True]


POOL = """
    import multiprocessing, prefixwatch
    from tests.collector.test_export import call

    def task(number):
        with prefixwatch.tags(tenant=number):
            call()

    prefixwatch.instrument()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(task, range(6))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_pool_that_kills_its_workers_loses_no_span(span_catcher):
    run_script(POOL)
    assert sorted(exchange.tenant for exchange in span_catcher.exchanges()) == list("012345")


@pytest.fixture
def waits(monkeypatch):
    """What each wait for the collector gave, in a process that is named as a pool's worker."""
    monkeypatch.setattr(multiprocessing.current_process(), "name", "ForkPoolWorker-1")
    results, flush = [], sender.Sender.flush
    monkeypatch.setattr(sender.Sender, "flush", lambda *given: results.append(flush(*given)))
    return results


@pytest.mark.parametrize("hangs", [False, True])
def test_a_pool_worker_waits_only_once_in_an_outage(bound_socket, waits, monkeypatch, hangs):
    monkeypatch.setenv("PREFIXWATCH_ENDPOINT", f"127.0.0.1:{bound_socket.getsockname()[1]}")
    if hangs:
        bound_socket.listen()
    worker = exporter.Exporter()
    for _ in range(3):
        worker.submit(Call(client_key=b"key"))
    assert waits == [False]
    worker.close()


def test_a_worker_of_another_kind_of_pool_never_waits(span_catcher, waits, monkeypatch):
    class Worker(multiprocessing.Process):
        pass

    monkeypatch.setattr(multiprocessing.process, "_current_process", Worker(name="ForkPoolWorker"))
    worker = exporter.Exporter()
    worker.submit(Call(client_key=b"key"))
    assert waits == []
    worker.close()
    assert len(span_catcher.exchanges()) == 1
