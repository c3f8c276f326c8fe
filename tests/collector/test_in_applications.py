"""Things that applications do, and that must neither harm them nor lose a span in silence."""

import contextvars
import gc
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import prefixwatch
from prefixwatch.collector.export import state
from prefixwatch.collector.export.backlog import Backlog
from prefixwatch.collector.export.keys import machine_key
from prefixwatch.collector.hook import sending
from prefixwatch.collector.log import contained
from prefixwatch.core.errors import SetupError
from prefixwatch.sources.storage import Storage
from tests.support.calling import call, run_script
from tests.support.wire import ASK, MESSAGE, Chunks, mock_client, sse, stream_events


def homeless(_):
    raise RuntimeError("Could not determine home directory")


def test_a_generator_may_end_its_tags_in_another_context():
    """Starlette runs each step of a response's generator in a new copy of the context."""

    def words():
        with prefixwatch.tags(tenant="acme"):
            yield "one"
        yield "two"

    steps = words()
    assert [contextvars.copy_context().run(next, steps) for _ in range(2)] == ["one", "two"]


def test_a_client_that_keeps_its_last_response_is_freed(hooked):
    client = mock_client(lambda _: httpx2.Response(200, json=MESSAGE))
    client.last = client.messages.with_raw_response.create(**ASK).http_response
    freed = weakref.ref(client)
    del client
    assert prefixwatch.flush()
    gc.collect()
    assert freed() is None


def test_an_interrupt_as_a_call_begins_leaves_later_calls_watched(hooked, monkeypatch):
    class Interrupted:
        get = sending._current.get

        def set(self, value, real=sending._current.set):
            real(value)
            if value:
                raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(sending, "_current", Interrupted())
        call()
    call("later")
    assert prefixwatch.flush()
    assert "later" in [each.tenant for each in hooked.exchanges()]


def test_a_time_limit_raised_by_an_object_is_not_swallowed():
    class Limit:
        def __call__(self, *_):
            raise TimeoutError

    before = signal.signal(signal.SIGUSR1, Limit())
    try:
        with pytest.raises(TimeoutError), contained:
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_commands_with_no_home_ask_for_a_folder(monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", homeless)
    assert not Storage().has_folder
    with pytest.raises(SetupError, match="--data"):
        Storage().is_locked()


def test_a_user_with_no_home_sends_spans(hooked, monkeypatch, request):
    monkeypatch.setattr(state, "user_state_path", homeless)
    machine_key.cache_clear()
    request.addfinalizer(machine_key.cache_clear)
    call()
    assert prefixwatch.flush()
    assert len(hooked.exchanges()) == 1


def test_a_stream_that_is_open_when_the_hook_is_removed_has_its_span(hooked):
    body = Chunks([sse(stream_events(MESSAGE))])
    stream = mock_client(lambda _: httpx2.Response(200, stream=body)).messages.create(
        **ASK, stream=True
    )
    prefixwatch.uninstrument()
    assert len(list(stream)) > 1
    assert len(hooked.exchanges()) == 1


def test_flush_takes_any_timeout(hooked):
    call()
    prefixwatch.flush(-2)
    assert prefixwatch.flush(float("inf"))


def test_closing_wakes_whoever_waits_for_a_build():
    backlog = Backlog(lambda _: None)
    with ThreadPoolExecutor(1) as other:
        waited = other.submit(backlog.wait_until_built, 20)
        while not backlog._items:
            threading.Event().wait(0.01)
        backlog.close()
        assert waited.result()


def test_the_exporter_is_imported_with_the_first_client_unless_ssl_may_be_patched(span_catcher):
    run_script(
        """
        import importlib.util, sys, prefixwatch
        prefixwatch.instrument()
        import anthropic
        assert not {"requests", "google.protobuf"} & sys.modules.keys()
        anthropic.Anthropic(api_key="unused")
        green = any(map(importlib.util.find_spec, ["gevent", "eventlet"]))
        assert ("prefixwatch.collector.export.over_http" in sys.modules) != green
        """
    )
