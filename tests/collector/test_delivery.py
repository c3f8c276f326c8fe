"""What becomes of spans when the collector fails, or the process ends."""

import asyncio
import logging
import os
import random
import signal
import socket
import threading
from contextlib import closing
from itertools import pairwise

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import prefixwatch
from prefixwatch.collector import log
from prefixwatch.collector.call import Call
from prefixwatch.collector.export import patience, processor
from prefixwatch.collector.export.exporter import Exporter
from prefixwatch.collector.export.outbox import Letter, Outbox
from prefixwatch.collector.hook.options import options
from prefixwatch.collector.hook.waiting import wait_for_spans_async
from tests.support.calling import call, run_script
from tests.support.hooked import attributes_of
from tests.support.wire import MESSAGE

DROP = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "messages.1"}


@pytest.fixture
def dead(span_catcher, monkeypatch):
    """The endpoint is a socket that refuses. After `listen()`, it hangs."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PREFIXWATCH_ENDPOINT", f"127.0.0.1:{bound.getsockname()[1]}")
        yield bound


@pytest.fixture
def exporter(span_catcher, monkeypatch):
    monkeypatch.setattr(processor, "RETRY_SECONDS", 0.001)
    with closing(Exporter()) as made:
        yield made


def submit(exporter, names, size=0):
    for name in names:
        exporter.submit(Call(tenant=str(name), conversation_id="x" * size))


def tenants(catcher):
    return sorted(attributes_of(span)["prefixwatch.tenant"] for span in catcher.spans)


def reported_drops(catcher):
    resources = [attributes_of(group.resource) for group in catcher.resource_spans]
    return max(resource.get("prefixwatch.dropped_spans", 0) for resource in resources)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_dead_collector_gets_one_warning_and_the_loss_another(dead, caplog):
    prefixwatch.instrument()
    for _ in range(3):
        call()
        assert not prefixwatch.flush()
    prefixwatch.uninstrument()
    outage, loss = warnings(caplog)
    assert "nothing is listening" in outage
    assert "3 lost" in loss


@pytest.mark.parametrize("limit", [2**20, 30_000])
def test_after_an_outage_batches_fit_the_front(span_catcher, exporter, limit):
    span_catcher.status = 502
    submit(exporter, range(200), size=10_000)
    assert not exporter.flush(60)
    span_catcher.status = lambda body: 413 if len(body) > limit else 200
    assert exporter.flush(60)
    assert tenants(span_catcher) == sorted(map(str, range(200)))
    assert max(size for _, size in span_catcher.attempts) < 2**20


@pytest.mark.parametrize(
    ("status", "size"), [(400, 9), (413, 2**20), (500, 9), (503, 9), (503, 2**20)]
)
def test_a_span_at_fault_holds_up_no_other(span_catcher, exporter, caplog, status, size):
    span_catcher.status = lambda body: status if b"poison" in body else 200
    submit(exporter, "ab")
    submit(exporter, ["poison"], size)
    submit(exporter, "cd")
    flushes = [exporter.flush(60)]
    assert tenants(span_catcher) == list("abcd")
    for number in range(processor.STRIKES + 1):
        submit(exporter, [number])
        flushes.append(exporter.flush(60))
    submit(exporter, "z")
    assert exporter.flush(60)
    assert not flushes[0]
    assert len(span_catcher.spans) == 6 + processor.STRIKES
    assert reported_drops(span_catcher) == 1
    assert f"{status} to one span" in caplog.text


def test_a_collector_that_fails_at_random_loses_nothing(span_catcher, exporter):
    chance = random.Random(1)
    span_catcher.status = lambda _: 503 if chance.random() < 0.3 else 200
    for number in range(60):
        submit(exporter, [number])
        exporter.flush(60)
    span_catcher.status = 200
    assert exporter.flush(60)
    assert (len(span_catcher.spans), reported_drops(span_catcher)) == (60, 0)


def test_retry_after_is_obeyed(span_catcher, exporter):
    answers = iter([429, 200])
    span_catcher.status, span_catcher.headers = lambda _: next(answers), {"retry-after": "1"}
    submit(exporter, "a")
    assert exporter.flush(60)
    (((first, _), (second, _)),) = pairwise(span_catcher.attempts)
    assert second - first >= 1


def test_an_outage_drops_healthy_spans_first_and_reports_them(span_catcher, monkeypatch, caplog):
    monkeypatch.setattr(processor, "OUTBOX_BYTES", 12_000)
    span_catcher.status = 503
    prefixwatch.instrument()
    call("mismatch", MESSAGE | {"input_transformations": [DROP]})
    for _ in range(20):
        call("healthy")
    assert not prefixwatch.flush()
    span_catcher.status = 200
    assert prefixwatch.flush()
    assert "mismatch" in tenants(span_catcher)
    assert reported_drops(span_catcher) == 21 - len(span_catcher.spans) > 0
    assert "has dropped" in caplog.text


@pytest.mark.parametrize("status", [200, 302, 400, 401])
def test_a_flush_admits_a_loss_that_came_before_it(hooked, caplog, status):
    refusal = ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    hooked.status, hooked.answer = status, refusal.SerializeToString()
    call()
    options.exporter.wait_briefly()
    assert "(1 so far)" in caplog.text
    assert not prefixwatch.flush()
    hooked.status, hooked.answer = 200, b""
    call()
    assert prefixwatch.flush()
    assert (len(hooked.attempts), reported_drops(hooked)) == (2, 1)


def test_our_own_bug_in_sending_is_a_counted_loss(hooked, monkeypatch, caplog):
    monkeypatch.setattr(log.contained, "_reported", set())
    monkeypatch.setattr(processor.Processor, "_send", lambda *_: int("CANARY"))
    call()
    assert not prefixwatch.flush()
    assert "ValueError" in caplog.text
    assert "CANARY" not in caplog.text


def test_the_outbox_keeps_its_order_its_bound_and_what_is_being_sent():
    outbox = Outbox(max_bytes=3)
    assert [outbox.add(Letter(c, 1, c.isupper())) for c in "aBcdEf"] == [0, 0, 0, 1, 1, 1]
    assert [letter.span for letter in outbox.next_batch(2, 9)] == list("BE")
    assert [outbox.add(Letter(c, 1, True)) for c in "GH"] == [1, 1]
    assert [letter.span for letter in outbox.next_batch(9, 9)] == list("BEH")


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_our_threads_import_nothing(span_catcher, monkeypatch, protocol):
    """A fork in the middle of such an import would leave the module locked in the child."""
    if protocol == "grpc":
        monkeypatch.delenv("PREFIXWATCH_ENDPOINT")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", span_catcher.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    run_script(
        """
        import sys, threading, prefixwatch
        from tests.support.calling import call

        def note(event, arguments):
            if event == "import" and threading.current_thread().name.startswith("prefixwatch"):
                imported.append(arguments[0])

        imported = []
        sys.addaudithook(note)
        prefixwatch.instrument()
        call()
        prefixwatch.flush()
        assert not imported, imported
        """
    )


def test_each_way_to_end_delivers_each_call_once(span_catcher):
    stderr = run_script(
        """
        import atexit, multiprocessing, os, signal, sys, threading, httpx2, prefixwatch
        from tests.support.calling import call
        from tests.support.wire import ASK, MESSAGE, Chunks, mock_client, sse, stream_events

        def in_child(name, end):
            if os.fork() == 0:
                end(name)
            return os.waitstatus_to_exitcode(os.wait()[1])

        def without_threads(name):
            def refuse(_):
                raise RuntimeError("can't create new thread at interpreter shutdown")
            threading.Thread.start = refuse
            call(name)
            os._exit(0)

        atexit.register(lambda: os.getpid() == parent and call("later handler"))
        parent = os.getpid()
        prefixwatch.instrument()
        call("before")
        body = Chunks([sse(stream_events(MESSAGE))])
        client = mock_client(lambda _: httpx2.Response(200, stream=body))
        with prefixwatch.tags(tenant="open stream"):
            stream = client.messages.create(**ASK, stream=True)

        assert in_child("_exit", lambda x: (call(x), os._exit(3))) == 3
        assert in_child("exec", lambda x: (call(x), os.execlp("true", "true"))) == 0
        assert in_child("kill", lambda x: (call(x), os.kill(os.getpid(), 9))) == -9
        assert in_child("raise", lambda x: (call(x), signal.raise_signal(15))) == -15
        assert in_child("no threads", without_threads) == 0
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(call, ["pool 1", "pool 2", "pool 3"])
        call("after")
        """
    )
    assert tenants(span_catcher) == [
        *["_exit", "after", "before", "exec", "kill", "later handler"],
        *["no threads", "open stream", "pool 1", "pool 2", "pool 3", "raise"],
    ]
    resources = [attributes_of(group.resource) for group in span_catcher.resource_spans]
    assert len({resource["service.instance.id"] for resource in resources}) >= 7
    assert "prefixwatch" not in stderr


def test_a_fork_that_python_was_not_told_of_gets_new_threads(span_catcher, exporter, monkeypatch):
    submit(exporter, "a")
    assert exporter.flush(60)
    exporter._processor.shutdown()  # a fork leaves the threads behind
    monkeypatch.setattr(os, "getpid", lambda: 1)
    submit(exporter, "b")
    assert exporter.flush(60)
    assert tenants(span_catcher) == ["a", "b"]


def test_a_signal_that_is_handled_is_no_end_and_the_functions_are_put_back(dead, caplog):
    before = os._exit, os.kill, signal.raise_signal
    prefixwatch.instrument()
    call()
    # A shell ignores SIGINT in its background jobs, so the usual handler may not be there.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, inherited)
    os.kill(os.getpid(), 0)
    assert "lost" not in caplog.text
    prefixwatch.uninstrument()
    assert (os._exit, os.kill, signal.raise_signal) == before


def test_a_time_limit_that_interrupts_the_first_call_is_raised(hooked, monkeypatch):
    def time_is_up(*_):
        raise TimeoutError

    def interrupted(exporter):
        monkeypatch.setattr(Exporter, "_load", load)
        signal.raise_signal(signal.SIGUSR1)

    load, before = Exporter._load, signal.signal(signal.SIGUSR1, time_is_up)
    monkeypatch.setattr(Exporter, "_load", interrupted)
    try:
        with pytest.raises(TimeoutError):
            options.exporter.submit(Call())
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert len(hooked.exchanges()) == 1


@pytest.fixture
def waits(monkeypatch):
    """The seconds allowed for each wait for the collector, on a host that freezes."""
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "agent")
    allowed, flush = [], processor.Processor.force_flush

    def noting(self, milliseconds, **options):
        allowed.append(milliseconds / 1000)
        return flush(self, milliseconds, **options)

    monkeypatch.setattr(processor.Processor, "force_flush", noting)
    return allowed


def test_where_the_process_freezes_a_call_returns_with_its_span_sent(hooked, waits, monkeypatch):
    monkeypatch.setattr(patience, "WAIT_SECONDS", 60)
    for count in (1, 2, 3):
        call()
        assert len(hooked.spans) == count
    monkeypatch.setenv("PREFIXWATCH_WAIT", "false")
    call()
    assert len(waits) == 3


def test_other_tasks_run_while_one_waits(hooked, waits, monkeypatch):
    monkeypatch.setattr(patience, "WAIT_SECONDS", 60)
    loop_is_alive = threading.Event()
    hooked.status = lambda _: 200 if loop_is_alive.wait(30) else 400

    async def main():
        options.exporter.submit(Call())
        asyncio.get_running_loop().call_soon(loop_is_alive.set)
        await wait_for_spans_async()
        assert len(hooked.spans) == 1

    asyncio.run(main())


@pytest.mark.parametrize("hangs", [False, True])
def test_an_outage_is_waited_for_once(dead, waits, monkeypatch, caplog, hangs):
    monkeypatch.setattr(patience, "WAIT_SECONDS", 0.3)
    if hangs:
        dead.listen()
    prefixwatch.instrument()
    for _ in range(3):
        call()
    assert waits == [0.3]
    prefixwatch.uninstrument()
    assert "3 lost" in caplog.text
    if hangs:
        prefixwatch.instrument()  # as the next job's process would
        call()
        prefixwatch.uninstrument()
        assert waits == [0.3, *[patience.LAST_CHANCE_SECONDS] * 2]


def test_calls_wait_again_once_the_collector_is_back(hooked, waits, monkeypatch):
    monkeypatch.setattr(patience, "WAIT_SECONDS", 60)
    hooked.status = 503
    call()
    hooked.status = 200
    assert prefixwatch.flush()
    call()
    assert len(hooked.spans) == 2
