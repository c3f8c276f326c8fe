"""Job queues and functions, whose processes end or freeze as soon as the work is done."""

import signal
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

RUN = ["prefixwatch", "run", "--"]


@pytest.fixture
def redis(site):
    words = ["redis-server", "--bind", "127.0.0.1", "--port", site.port, "--save", ""]
    site.await_port(site.start(*words), site.port)
    site.env["REDIS_URL"] = site.env["RQ_REDIS_URL"] = f"redis://127.0.0.1:{site.port}"


def enqueue(site, count):
    queue = f"rq.Queue(connection=redis.from_url({site.env['REDIS_URL']!r}))"
    program = f"import redis, rq\nfor _ in range({count}): {queue}.enqueue('agent.converse')"
    site.run("python", "-c", program)


def test_rq(site, redis):
    enqueue(site, 3)
    site.run(*RUN, "rq", "worker", "--burst")
    site.expect(3)


def test_rq_waits_for_a_hung_collector_in_only_one_job(site, redis):
    enqueue(site, 2)
    with socket.create_server(("127.0.0.1", 0)) as hung:
        worker = site.start(
            *[*RUN, "rq", "worker", "--burst"],
            PREFIXWATCH_ENDPOINT=f"127.0.0.1:{hung.getsockname()[1]}",
        )
        site.await_log("2 lost")
        (note,) = (site.folder / "state" / "prefixwatch").glob("waited-for-*")
        noted = note.stat().st_mtime_ns
        assert worker.wait(200) == 0
    assert site.log.count("2 lost") == site.log.count("Job OK") == 2
    assert note.stat().st_mtime_ns == noted  # a second long wait would have renewed it


@pytest.mark.parametrize("options", ["--max-tasks-per-child 1", "--pool gevent", "--pool eventlet"])
def test_celery(site, redis, options):
    site.run("python", "-c", "import tasks\nfor _ in range(3): tasks.converse.delay()")
    quiet = ["--without-gossip", "--without-mingle", "-l", "info"]
    worker = site.start(*RUN, "celery", "-A", "tasks", "worker", "-c", 1, *quiet, *options.split())
    site.await_log("succeeded in", 3)
    worker.terminate()
    assert worker.wait(200) == 0
    site.expect(3)


def test_lambda_freezes_the_process_once_it_has_answered(site):
    """The runtime is AWS's own. The service that it talks to is a stand-in."""
    answers = []

    class Service(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Lambda-Runtime-Aws-Request-Id", "request-1")
            self.send_header("Lambda-Runtime-Deadline-Ms", str(2**42))
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        def do_POST(self):
            runtime.send_signal(signal.SIGSTOP)
            answers.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Service) as service:
        runtime = site.start(
            *[*RUN, "python", "-m", "awslambdaric", "function.handler"],
            AWS_LAMBDA_RUNTIME_API=f"127.0.0.1:{service.server_port}",
            AWS_LAMBDA_FUNCTION_NAME="agent",
        )
        service.handle_request()
        service.handle_request()
    assert answers == ["/2018-06-01/runtime/invocation/request-1/response"]
    site.expect(1)
