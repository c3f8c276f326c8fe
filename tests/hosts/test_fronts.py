"""What stands between the hook and the pipeline: a stock nginx, and a stock Collector."""

import pytest

from prefixwatch.core.server.kafka import Kafka
from tests.hosts.conftest import ADMIN_TOKEN
from tests.support.calling import ROOT
from tests.support.fleet import environment
from tests.support.kafka.broker import Broker
from tests.support.server import serve_process

COLLECTOR = ROOT / "build" / "otelcol"
QUIET = "--config=yaml:service::telemetry::metrics::level: none"

# A call with a long history, for the size of its span. The API's answer is canned.
LONG_CALL = """
import agent, anthropic, httpx2, prefixwatch, time, uuid
from pathlib import Path

def answer(request):
    message = {"type": "message", "model": "claude-fable-5-2", "usage": {"input_tokens": 1}}
    return httpx2.Response(200, json=message, headers={"request-id": f"req_{uuid.uuid4().hex}"})

canned = anthropic.Anthropic(http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))

def long_call(length):
    messages = [{"role": "user", "content": str(number)} for number in range(length)]
    canned.post("/v1/messages", body=agent.request(messages), cast_to=object)

prefixwatch.instrument()
"""


def test_an_outage_behind_nginx_loses_nothing(site):
    """While `serve` is away nginx answers 502, and over 2 MB of spans gather."""

    def configure(upstream):
        kinds = ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        server = f"listen 127.0.0.1:{site.port}; location / {{ proxy_pass {upstream}; }}"
        (site.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; events {}\n"
            f"http {{ access_log access; {folders} server {{ {server} }} }}"
        )
        nginx = site.start("nginx", "-p", site.folder, "-c", "nginx.conf", "-e", "nginx.log")
        site.await_port(nginx, site.port)
        return nginx

    nginx = configure(f"http://unix:{site.folder}/nothing")
    program = """
for _ in range(200):
    long_call(500)
agent.converse()
print("in the outage:", prefixwatch.flush(100), flush=True)
while not Path("back").exists():
    time.sleep(0.01)
print("afterwards:", prefixwatch.flush(100))
"""
    endpoint = f"127.0.0.1:{site.port}"
    application = site.start("python", "-c", LONG_CALL + program, PREFIXWATCH_ENDPOINT=endpoint)
    site.await_log("in the outage: False")
    nginx.terminate()
    nginx.wait()
    configure(site.serve)
    (site.folder / "back").touch()
    assert application.wait(200) == 0
    assert "afterwards: True" in site.log
    site.expect(1, others=200)
    access = (site.folder / "access").read_text()
    assert '" 502 ' in access
    assert '" 413 ' not in access


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A broker's address, and the URL of the `process` that reads it."""
    folder = tmp_path_factory.mktemp("fleet")
    with Broker(folder) as broker:
        env = environment(Kafka(broker.address)) | {"PREFIXWATCH_ADMIN_TOKEN": ADMIN_TOKEN}
        arguments = folder / "process.log", "--data", folder / "db"
        with serve_process(*arguments, name="process", env=env) as (_, url):
            yield broker.address, url


@pytest.mark.parametrize("shipped", [True, False])
def test_a_span_that_is_too_large_for_a_collectors_kafka_holds_up_no_other(site, fleet, shipped):
    """The shipped configuration cuts it short. Without that step, the Collector answers 503."""
    program = """
agent.converse()
long_call(45_000)
agent.converse()
print("flushed:", prefixwatch.flush(100))
agent.converse()
"""
    broker, site.serve = fleet
    uncut = "--config=yaml:service::pipelines::traces/prefixwatch::processors: [filter/prefixwatch]"
    collector = site.start(
        *[
            COLLECTOR,
            f"--config={ROOT}/deploy/otel-collector.yaml",
            QUIET,
            *[uncut] * (not shipped),
        ],
        f"--set=receivers::otlp::protocols::http::endpoint=127.0.0.1:{site.port}",
        PREFIXWATCH_KAFKA=broker,
    )
    site.await_port(collector, site.port)
    site.run("python", "-c", LONG_CALL + program, PREFIXWATCH_ENDPOINT=f"127.0.0.1:{site.port}")
    site.expect(3, others=int(shipped))
    assert f"flushed: {shipped}" in site.log
    assert ("(1 so far): it answered 503 to one span" in site.log) != shipped


@pytest.mark.parametrize("install", ["hosts", "hosts-oldest"])
def test_grpc_to_a_collector_that_forwards_with_zstd(site, install):
    (site.folder / "collector.yaml").write_text(f"""
        receivers:
          otlp: {{protocols: {{grpc: {{endpoint: "127.0.0.1:{site.port}"}}}}}}
        exporters:
          otlp_http:
            endpoint: {site.serve}
            compression: zstd
            headers: {{Authorization: Bearer {site.token}}}
        service:
          pipelines:
            traces: {{receivers: [otlp], exporters: [otlp_http]}}
    """)
    site.await_port(site.start(COLLECTOR, "--config=collector.yaml", QUIET), site.port)
    site.run(
        *["prefixwatch", "run", "python", "-c", "import agent; agent.converse()"],
        install=install,
        PREFIXWATCH_ENDPOINT=None,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{site.port}",
        OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
    )
    site.expect(1)
