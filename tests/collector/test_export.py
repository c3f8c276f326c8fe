"""Where spans go, as what, and under which key."""

import json
import logging
import shutil
import ssl
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anthropic
import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

import prefixwatch
from prefixwatch.collector.call import Call
from prefixwatch.collector.export import backlog, keys
from prefixwatch.collector.export.destination import Destination
from prefixwatch.collector.export.exporter import Exporter
from prefixwatch.collector.export.spans import otlp_requests
from prefixwatch.collector.hook import watching
from prefixwatch.collector.proxy.recorder import Recorder
from prefixwatch.core.exchange import Exchange
from tests.support.calling import call, run_script
from tests.support.hooked import SpanCatcher, attributes_of
from tests.support.wire import ASK

VENDOR = "OTEL_EXPORTER_OTLP_ENDPOINT"


@pytest.fixture
def environment(span_catcher, monkeypatch):
    """Sets variables. With VENDOR among them, PREFIXWATCH_ENDPOINT is unset unless it is too."""

    def change(variables):
        if VENDOR in variables:
            monkeypatch.delenv("PREFIXWATCH_ENDPOINT", raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return change


def test_spans_leave_without_a_flush(hooked):
    call()
    assert hooked.arrived.wait(30)


@pytest.mark.parametrize("own", [True, False])
def test_each_backend_gets_only_its_own_credentials(span_catcher, environment, tmp_path, own):
    (tmp_path / "netrc").write_text("default login me password secret")
    environment(
        {
            VENDOR: f"{span_catcher.url}/vendor/",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-vendor-key=a%20b",
            "PREFIXWATCH_TOKEN": "token",
            "NETRC": str(tmp_path / "netrc"),
        }
    )
    if own:
        missing = str(tmp_path / "missing.pem")
        environment(
            {
                "PREFIXWATCH_ENDPOINT": span_catcher.url,
                "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
                "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": missing,
                "OTEL_EXPORTER_OTLP_TIMEOUT": "soon",
            }
        )
    prefixwatch.instrument()
    call()
    assert prefixwatch.flush()
    ((path, headers, _),) = span_catcher.posts
    assert (path, headers["authorization"], headers["x-vendor-key"]) == (
        ("/v1/traces", "Bearer token", None) if own else ("/vendor/v1/traces", None, "a b")
    )
    assert headers["user-agent"].startswith("OTel-OTLP-Exporter-Python/")


@pytest.mark.parametrize(
    ("endpoint", "name"),
    [
        ("", "http://127.0.0.1:4318/v1/traces"),
        ("watch:4318", "http://watch:4318/v1/traces"),
        ("https://me:secret@watch/v1/traces/?key=secret", "https://watch/v1/traces"),
        ("http://watch:port", "the endpoint"),
    ],
)
def test_endpoints_as_people_write_them(environment, endpoint, name):
    environment({"PREFIXWATCH_ENDPOINT": endpoint})
    assert Destination().name == name  # nothing is sent


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize("off", [("OTEL_SDK_DISABLED", "True"), ("OTEL_TRACES_EXPORTER", "none")])
def test_turning_otel_off_stops_all_but_our_endpoint(span_catcher, environment, caplog, off, own):
    environment(dict([off]) if own else dict([off, (VENDOR, span_catcher.url)]))
    prefixwatch.instrument()
    call()
    assert len(span_catcher.exchanges()) == own
    assert (f"sends no spans, because of {off[0]}" in caplog.text) != own


@pytest.mark.parametrize(("asked", "used"), [("gzip", "gzip"), ("deflate",) * 2, ("zstd", None)])
def test_compression(span_catcher, environment, asked, used):
    environment({"OTEL_EXPORTER_OTLP_COMPRESSION": asked})
    prefixwatch.instrument()
    call()
    assert len(span_catcher.exchanges()) == 1
    assert span_catcher.posts[0][1]["content-encoding"] == used


def test_the_applications_sampler_and_limits_do_not_apply(span_catcher, environment):
    limits = ["ATTRIBUTE_COUNT", "ATTRIBUTE_VALUE_LENGTH"]
    environment({f"OTEL_{scope}{x}_LIMIT": "3" for x in limits for scope in ("", "SPAN_")})
    environment({"OTEL_TRACES_SAMPLER": "always_off"})
    prefixwatch.instrument()
    call()
    (exchange,) = span_catcher.exchanges()
    assert exchange.intact


def test_a_token_that_is_not_ascii_is_refused_by_name(span_catcher, environment, caplog):
    environment({"PREFIXWATCH_TOKEN": "sésame"})
    prefixwatch.instrument()
    call()
    assert not prefixwatch.flush()
    assert "PREFIXWATCH_TOKEN may have only printable ASCII" in caplog.text
    assert "sésame" not in caplog.text
    assert not span_catcher.attempts


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_private_authority_is_trusted_as_the_machine_says(environment, tmp_path, caplog):
    pem = tmp_path / "server.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", tmp_path / "key", "-out", pem]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, tmp_path / "key")
    with SpanCatcher(tls) as secure:
        environment({"PREFIXWATCH_ENDPOINT": secure.url, "REQUESTS_CA_BUNDLE": ""})
        prefixwatch.instrument()
        call()
        assert not prefixwatch.flush()
        assert "certificate is not trusted" in caplog.text
        prefixwatch.uninstrument()
        environment({"SSL_CERT_FILE": str(pem)})
        prefixwatch.instrument()
        call()
        assert len(secure.exchanges()) == 1
        secure.shutdown()


def test_grpc_with_an_outage_and_a_span_that_is_too_large(environment, caplog):
    pytest.importorskip("opentelemetry.exporter.otlp.proto.grpc")
    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

    class Collector(service.TraceServiceServicer):
        away = True

        def Export(self, request, context):
            if self.away:
                context.abort(grpc.StatusCode.UNAVAILABLE, "")
            assert dict(context.invocation_metadata())["x-key"] == "k"
            spans = [x for group in request.resource_spans for x in group.scope_spans[0].spans]
            tenants.extend(attributes_of(span)["prefixwatch.tenant"] for span in spans)
            return ExportTraceServiceResponse()

    tenants, limit = [], [("grpc.max_receive_message_length", 50_000)]
    server = grpc.server(ThreadPoolExecutor(1), options=limit)
    service.add_TraceServiceServicer_to_server(collector := Collector(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    environment({VENDOR: f"http://127.0.0.1:{port}", "OTEL_EXPORTER_OTLP_HEADERS": "x-key=k"})
    environment({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    with closing(Exporter()) as exporter:
        exporter.submit(Call(tenant="a"))
        assert not exporter.flush(60)
        collector.away = False
        for tenant in ("b" * 60_000, "c"):
            exporter.submit(Call(tenant=tenant))
    server.stop(None).wait()
    assert sorted(tenants) == ["a", "c"]
    assert "gRPC gave UNAVAILABLE" in caplog.text
    assert "RESOURCE_EXHAUSTED to one span" in caplog.text
    assert {r.name for r in caplog.records if r.levelno >= logging.WARNING} == {"prefixwatch"}


def test_the_deploy_comes_from_the_call_or_the_environment(span_catcher, environment):
    attributes = "service.version=v7,team=search,deployment.environment.name=prod"
    environment({"OTEL_SERVICE_NAME": "agent", "OTEL_RESOURCE_ATTRIBUTES": attributes})
    with closing(Exporter()) as shared:
        shared.submit(Call())
        shared.submit(Call(service="caller", version="v1", environment="staging"))
        shared.submit(Call(service="other"))
    names = ["service.name", "service.version", "deployment.environment.name", "team"]
    resources = [attributes_of(group.resource) for group in span_catcher.resource_spans]
    assert [tuple(map(resource.get, names)) for resource in resources] == [
        ("agent", "v7", "prod", "search"),
        ("caller", "v1", "staging", "search"),
        ("other", None, "prod", "search"),
    ]


def test_exchanges_are_encoded_with_their_own_deploy_and_ids_within_a_size(environment):
    environment({"OTEL_SERVICE_NAME": "importer", "OTEL_SDK_DISABLED": "true"})
    deploy = {"service": "a", "environment": "staging", "tags": ("é" * 99,), "tenant": "😀" * 99}
    exchanges = [Exchange(key=n, span_id=f"{n:016x}", **deploy) for n in range(1, 41)]
    bodies = list(otlp_requests(exchanges, max_bytes=5000))
    assert len(bodies) > 1
    assert max(map(len, bodies)) <= 5000
    groups = [ExportTraceServiceRequest.FromString(x).resource_spans[0] for x in bodies]
    spans = [span for group in groups for span in group.scope_spans[0].spans]
    assert [int.from_bytes(span.span_id) for span in spans] == list(range(1, 41))
    assert {span.start_time_unix_nano for span in spans} == {0}
    assert attributes_of(groups[0].resource) == {
        "service.name": "a",
        "deployment.environment.name": "staging",
    }


@pytest.mark.parametrize(
    ("settings", "across_api_keys", "across_machines"),
    [
        ({"PREFIXWATCH_KEY": "shared"}, True, True),
        ({"PREFIXWATCH_TOKEN": "token"}, True, True),
        ({VENDOR: "", "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20token"}, True, True),
        ({}, True, False),
        ({VENDOR: ""}, False, True),
    ],
)
def test_who_shares_a_key(
    span_catcher, environment, tmp_path, settings, across_api_keys, across_machines
):
    environment({name: value or span_catcher.url for name, value in settings.items()})
    for machine, api_key in ("a1", "a2", "b1"):
        environment({"XDG_STATE_HOME": str(tmp_path / machine)})
        keys.machine_key.cache_clear()
        prefixwatch.instrument()
        call(api_key=api_key)
        prefixwatch.uninstrument()
    first, *others = [(x.key_id, x.messages) for x in span_catcher.exchanges()]
    assert [other == first for other in others] == [across_api_keys, across_machines]


def test_keys_differ_with_their_secrets_and_the_file_is_private(environment, tmp_path):
    keys.machine_key.cache_clear()
    found = [keys.shared_key()]
    for name, value in [("TOKEN", "one"), ("TOKEN", "two"), ("KEY", "three")]:
        environment({f"PREFIXWATCH_{name}": value})
        found.append(keys.shared_key())
    assert len(set(found)) == 4
    assert stat.S_IMODE((tmp_path / "state/prefixwatch/key").stat().st_mode) == 0o600


def test_a_full_backlog_loses_nothing(hooked, monkeypatch):
    monkeypatch.setattr(backlog, "BACKLOG_BYTES", 0)
    for _ in range(10):
        call()
    assert len(hooked.exchanges()) == 10


def test_calls_built_together_keep_their_keys_and_survive_a_bad_one(span_catcher, environment):
    environment({VENDOR: span_catcher.url})
    body = json.dumps(ASK).encode()
    calls = [Call(request_body=body, client_key=k.encode(), tenant=k) for k in "aaaaba"]
    calls[2].request_headers = None  # stands for a fault in the builder
    with closing(Exporter()) as exporter:
        for one in calls:
            exporter.submit(one)
        assert not exporter.flush(60)
    exchanges = span_catcher.exchanges()
    assert [exchange.tenant for exchange in exchanges] == list("aaaba")
    assert [x.key_id == exchanges[0].key_id for x in exchanges] == [True] * 3 + [False, True]


def test_the_hook_loads_nothing_that_gevent_must_patch_first(span_catcher):
    stderr = run_script("""
        import sys, threading, prefixwatch
        assert not {"anthropic", "msgspec", "opentelemetry"} & sys.modules.keys()
        prefixwatch.instrument()
        assert not {"anthropic", "botocore", "requests", "urllib3"} & sys.modules.keys()
        import ssl
        holders = [x for x, y in sys.modules.items() if vars(y).get("SSLContext") is ssl.SSLContext]
        assert holders == ["ssl"], holders
        assert threading.active_count() == 1
    """)
    assert not stderr


@pytest.mark.parametrize(
    ("token", "lasts"),
    [
        *((token, True) for token in ("sk-ant-api03-a", "sk-1234", "ABSKa")),
        *((token, False) for token in ("sk-ant-oat01-a", "ya29.a", "eyJa", "opaque")),
    ],
)
def test_the_hook_and_the_proxy_take_the_same_bearer_tokens_for_api_keys(token, lasts, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    headers = {"authorization": f"Bearer {token}", "anthropic-version": "2023-06-01"}
    calls = [Recorder([], behind_gateway=False).begin("POST", "/v1/messages", headers)]
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json={})))
    watching.attach(calls.append)
    try:
        http.post("http://127.0.0.1/v1/messages", headers=headers, json={})
        sdk = anthropic.Anthropic(base_url="http://127.0.0.1", auth_token=token, http_client=http)
        sdk.messages.create(model="claude", max_tokens=1, messages=[])
    finally:
        watching.detach(calls.append)
    assert [x.client_key for x in calls] == [keys.client_key(token) if lasts else b""] * 3
