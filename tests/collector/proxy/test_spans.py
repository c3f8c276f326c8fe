"""The real Python SDK through the proxy, and the spans that come of it."""

import asyncio
import os
import signal
import socket
import subprocess

import anthropic
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from prefixwatch.cli import main
from prefixwatch.collector.builder import Builder
from prefixwatch.collector.export.keys import shared_key
from prefixwatch.core.exchange import REPORTING_BETA
from prefixwatch.simulator import Reply
from tests.support.findings import audit_files
from tests.support.hooked import attributes_of
from tests.support.proxied import (
    RawUpstream,
    connect,
    export_process,
    proxy_process,
    proxy_to,
    read_until,
)
from tests.support.server import eventually
from tests.support.simulated import API_KEY
from tests.support.wire import ASK


def client_of(url, **options):
    return anthropic.Anthropic(base_url=url, api_key=API_KEY, max_retries=0, **options)


def test_the_spans_are_the_hooks(hooked, simulator_url):
    calls = []
    with proxy_to(simulator_url, calls.append) as url, client_of(url) as client:
        client.messages.create(**ASK)
        with client.messages.stream(**ASK) as stream:
            stream.get_final_message()
        client.messages.count_tokens(model=ASK["model"], messages=ASK["messages"])
        with pytest.raises(anthropic.BadRequestError):
            client.messages.create(**ASK | {"messages": []})
    proxied = [exchange for call in calls for exchange in Builder(shared_key()).build(call)]
    for exchange in proxied:
        exchange.time_ns, exchange.duration_ns, exchange.span_id = 0, 0, ""
    assert len(proxied) == 4
    # Only the hook can see the caller's stack.
    assert proxied == [replace(x, call_site="", frames=()) for x in hooked.exchanges()]


def test_the_command_exports_under_the_callers_name(span_catcher, simulator_url, tmp_path):
    trace_id, parent = "12" * 16, "34" * 8
    headers = {
        "X-Prefixwatch-Service": "billing",
        "X-Prefixwatch-Version": "4.2",
        "X-Prefixwatch-Environment": "staging",
        "X-Prefixwatch-Tenant": "acme",
        "traceparent": f"00-{trace_id}-{parent}-01",
    }
    environment = os.environ | {"PREFIXWATCH_TOKEN": "secret"}
    options = "--add-beta", "--capture", tmp_path / "calls.jsonl"
    with (
        proxy_process(tmp_path / "log", simulator_url, *options, env=environment) as (process, url),
        client_of(url, default_headers=headers) as client,
    ):
        assert client.messages.create(**ASK).to_dict()["input_transformations"] == []
    assert process.returncode == 0
    [span], [group] = span_catcher.spans, span_catcher.resource_spans
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (trace_id, parent)
    resource, attributes = attributes_of(group.resource), attributes_of(span)
    assert (resource["service.name"], resource["service.version"]) == ("billing", "4.2")
    assert resource["deployment.environment.name"] == "staging"
    assert span_catcher.posts[0][1]["authorization"] == "Bearer secret"
    assert attributes["anthropic.beta"] == [REPORTING_BETA]
    assert attributes["prefixwatch.tenant"] == "acme"
    assert audit_files(tmp_path / "calls.jsonl").totals["requests"] == 1
    written = (tmp_path / "calls.jsonl").read_text() + (tmp_path / "log").read_text()
    assert API_KEY not in written
    assert "secret" not in written


def test_the_token_can_be_required_on_loopback(span_catcher, simulator_url, tmp_path):
    environment = os.environ | {"PREFIXWATCH_TOKEN": "secret"}
    arguments = tmp_path / "log", simulator_url, "--require-token"
    with proxy_process(*arguments, env=environment) as (_, url), client_of(url) as client:
        with pytest.raises(anthropic.AuthenticationError, match="X-Prefixwatch-Token"):
            client.messages.create(**ASK)
        assert client.messages.create(**ASK, extra_headers={"X-Prefixwatch-Token": "secret"})


def test_a_hung_collector_spoils_no_call_and_a_stop_lets_streams_end(simulator, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, simulator.serve() as api:
        endpoint = {"PREFIXWATCH_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with (
            proxy_process(tmp_path / "log", api, env=os.environ | endpoint) as (process, url),
            client_of(url) as client,
        ):
            assert {client.messages.create(**ASK).stop_reason for _ in range(20)} == {"end_turn"}
            simulator.script(Reply(pace=0.05))
            with client.messages.stream(**ASK) as stream:
                process.terminate()
                assert stream.get_final_message().stop_reason == "end_turn"
            assert process.wait(30) == 0


def test_the_export_process_is_replaced_and_ignores_a_stop(span_catcher, simulator_url, tmp_path):
    with proxy_process(tmp_path / "log", simulator_url) as (process, url), client_of(url) as client:
        os.kill(child := export_process(process), signal.SIGKILL)
        eventually(lambda: b"Z" in subprocess.check_output(["ps", "-o", "stat=", str(child)]))
        client.messages.create(**ASK)
        eventually(lambda: span_catcher.spans)
        os.kill(export_process(process), signal.SIGTERM)
        client.messages.create(**ASK)
    assert len(span_catcher.spans) == 2
    assert (tmp_path / "log").read_text().count("Starting another") == 1


def test_many_streams_at_once_are_kept_apart(simulator_url):
    async def echo(client, number):
        ask = ASK | {"messages": [{"role": "user", "content": f"repeat {number}"}]}
        async with client.messages.stream(**ask) as stream:
            return await stream.get_final_text()

    async def run(url):
        async with anthropic.AsyncAnthropic(base_url=url, api_key=API_KEY) as client:
            return await asyncio.gather(*(echo(client, number) for number in range(40)))

    calls = []
    with proxy_to(simulator_url, calls.append) as url:
        assert asyncio.run(run(url)) == [f"repeat {number}" for number in range(40)]
    assert len({call.response_headers["request-id"] for call in calls}) == 40


@pytest.mark.parametrize(
    ("path", "sent", "expected"),
    [
        (
            "/v1/messages",
            "Anthropic-Beta: a\r\nanthropic-beta: b\r\n",
            "Anthropic-Beta: a,b,{}\r\n",
        ),
        ("/model/us.anthropic.claude-opus-5-5/invoke", "", '{{"anthropic_beta": ["{}"]}}'),
        ("/model/us.anthropic.claude-opus-4-5/invoke", "", None),
        ("/v1/messages/count_tokens", "", None),
    ],
)
def test_the_beta_goes_where_the_surface_takes_it(path, sent, expected):
    with (
        RawUpstream(b"HTTP/1.1 204 No Content\r\n\r\n") as upstream,
        proxy_to(upstream.url, add_beta=True) as url,
        connect(url) as client,
    ):
        head = f"POST {path} HTTP/1.1\r\nHost: a\r\n{sent}Content-Length: 2\r\n\r\n"
        client.sendall(head.encode() + b"{}")
        read_until(client, b"\r\n\r\n")
    received = upstream.requests[0].decode()
    assert expected.format(REPORTING_BETA) in received if expected else "beta" not in received


def test_a_token_that_is_not_ascii_is_refused_by_name(span_catcher):
    arguments = ["proxy", "--upstream", span_catcher.url, "--listen", "127.0.0.1:0"]
    result = CliRunner().invoke(main, arguments, env={"PREFIXWATCH_TOKEN": "sésame"})
    assert result.exit_code == 2
    assert "PREFIXWATCH_TOKEN may have only" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--listen", "0.0.0.0:0"], "Set PREFIXWATCH_TOKEN"), (["--recover-until", "soon"], "a date")],
)
def test_bad_settings_are_named(arguments, message, span_catcher):
    result = CliRunner().invoke(main, ["proxy", "--upstream", span_catcher.url, *arguments])
    assert result.exit_code == 2
    assert message in result.output
