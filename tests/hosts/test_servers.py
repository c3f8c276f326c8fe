"""Web servers, from the SDK's call to a finding in `serve`. No application calls `flush`."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.kafka.broker import free_port
from tests.support.server import get

RUN = ["prefixwatch", "run", "--"]


def ask(site, count):
    with ThreadPoolExecutor(count) as callers:
        return set(callers.map(lambda _: get(f"http://127.0.0.1:{site.port}").data, range(count)))


@pytest.mark.parametrize(
    ("before", "options", "variables"),
    [
        ([], "-k gevent --preload", {"INSTRUMENT": 1}),
        ([], "-k gevent --preload", {"INSTRUMENT": 1, "install": "hosts-oldest"}),
        (RUN, "-k gevent", {}),
        (RUN, "--preload --max-requests 1", {"WARM_UP": 1}),
    ],
)
def test_gunicorn(site, before, options, variables):
    words = ["gunicorn", "-b", f"127.0.0.1:{site.port}", "-t", 200, *options.split(), "wsgi"]
    site.await_port(server := site.start(*before, *words, **variables), site.port)
    assert ask(site, 4) == {b"done"}
    server.terminate()
    assert server.wait(200) == 0
    site.expect(4 + variables.get("WARM_UP", 0))
    assert "prefixwatch " not in site.log


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        ("", {}),
        ("", {"WARM_UP": 1}),
        ("--master --processes 2 --need-app", {"WARM_UP": 7}),
        # That release lets no thread run between two requests.
        ("--master --processes 2", {"WARM_UP": 1, "install": "hosts-oldest"}),
    ],
)
def test_uwsgi(site, options, variables):
    words = ["uwsgi", "--http-socket", f"127.0.0.1:{site.port}", "--module", "wsgi"]
    server = site.start(*RUN, *words, *options.split(), **variables)
    site.await_log("spawned uWSGI worker")
    assert ask(site, 4) == {b"done"}
    site.expect(4 + variables.get("WARM_UP", 0))
    # A thread in the master hangs a worker only now and then, so the thread itself is looked for.
    # Without a master, this process has become the worker, which must not make its calls wait.
    threads = len(list(Path(f"/proc/{server.pid}/task").iterdir()))
    assert threads == (1 if "--master" in options else 3)
    server.send_signal(signal.SIGINT)
    server.wait(60)
    assert "prefixwatch " not in site.log


def test_uwsgi_starts_while_the_collector_is_down(site):
    words = ["uwsgi", "--http-socket", f"127.0.0.1:{site.port}", "--module", "wsgi", "--master"]
    site.start(*RUN, *words, WARM_UP=1, PREFIXWATCH_ENDPOINT=f"http://127.0.0.1:{free_port()}")
    site.await_log("spawned uWSGI worker")
    assert ask(site, 1) == {b"done"}
    assert "may lose 2 unsent spans" in site.log


PATCH, HOOK, CALL = "monkey.patch_all()", "prefixwatch.instrument()", "converse()"
GEVENT = """
import os, gevent, prefixwatch
from gevent import monkey

def converse():
    import agent
    agent.converse()

{}
gevent.joinall([gevent.spawn(converse) for _ in range(3)], raise_error=True)
if os.fork() == 0:
    converse()
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize("install", ["hosts", "hosts-oldest"])
@pytest.mark.parametrize("steps", [(PATCH, HOOK), (HOOK, PATCH), (HOOK, CALL, PATCH)])
def test_gevent_patches_at_any_time(site, steps, install):
    program = GEVENT.format("\n".join(steps))
    if CALL not in steps:
        program += "import urllib3.util; urllib3.util.create_urllib3_context()"  # HTTPS still works
    site.run("python", "-c", program, install=install)
    site.expect(4 + steps.count(CALL))
    assert CALL in steps or not site.log


GREEN = "eventlet.monkey_patch()"
EVENTLET = """
import os, eventlet, prefixwatch

def converse(_=None):
    import agent
    agent.converse()

{}
list(eventlet.GreenPool().imap(converse, range(3)))
if os.fork() == 0:
    converse()
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize("steps", [(GREEN, HOOK), (HOOK, GREEN)])
def test_eventlet_patches_before_or_after_the_hook(site, steps):
    site.run("python", "-W", "ignore", "-c", EVENTLET.format("\n".join(steps)))
    site.expect(4)
    assert not site.log


def test_a_hung_grpc_collector_does_not_stop_other_greenlets(site):
    program = f"""
from gevent import monkey; {PATCH}
import socket, agent, prefixwatch
{HOOK}
listener = socket.create_server(("127.0.0.1", {site.port}))
agent.converse()
export, _ = listener.accept()
agent.converse()
print("still running:", not prefixwatch.flush(0.1) and export.recv(3) == b"PRI", flush=True)
"""
    site.start(
        *["python", "-c", program],
        PREFIXWATCH_ENDPOINT=None,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{site.port}",
        OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
        OTEL_EXPORTER_OTLP_TIMEOUT=1000,
    )
    site.await_log("still running: True")
    assert "cannot send" not in site.log  # so the first export had not yet failed


@pytest.mark.parametrize("workers", [1, 2])
def test_uvicorn_gets_sigterm_with_calls_under_way(site, workers):
    options = ["--port", site.port, "--workers", workers, "--lifespan", "off"]
    server = site.start("uvicorn", *options, "asgi:application")
    site.await_log("Started server process", workers)
    site.await_port(server, site.port)
    with ThreadPoolExecutor(1) as thread:
        answers = thread.submit(ask, site, 4)
        site.await_log("under way", 4)
        server.terminate()
        site.await_log("Shutting down", workers)
        (site.folder / "go").touch()
        assert answers.result() == {b"done"}
    assert server.wait(200) == (-signal.SIGTERM if workers == 1 else 0)
    site.expect(4)
