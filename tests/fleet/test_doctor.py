import re
import time
from contextlib import contextmanager

import pytest
from aiohttp import web
from click.testing import CliRunner
from msgspec.structs import replace

from prefixwatch.cli import main
from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import serving
from prefixwatch.doctor.alerting import check_grafana
from prefixwatch.serving.collecting import run_collector
from prefixwatch.serving.server import run_server
from tests.support.fleet import environment, produce, uncommitted
from tests.support.incidents import healthy
from tests.support.kafka.broker import free_port
from tests.support.server import eventually, get, post
from tests.support.spans import otlp


def doctor(endpoint, *arguments, code, env=()):
    env = {"PREFIXWATCH_ENDPOINT": endpoint, **dict(env)}
    result = CliRunner().invoke(main, ["doctor", *arguments], env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return re.sub(" +", " ", result.output)


def test_a_working_server_passes_and_the_test_span_counts_nowhere(server, webhook):
    eventually(lambda: get(f"{server.url}/api/status").json()["contacts"])
    env = {"PREFIXWATCH_KEY": "k", "OTEL_RESOURCE_ATTRIBUTES": "service.name=a,service.version=7"}
    report = doctor(server.url, "--test-alert", "--webhook", webhook.url, code=0, env=env)
    for line in (
        "ok hook spans are from a 7",
        "ok database the test span arrived",
        "ok processor 1 running",
        "warn traffic no request",
        "a notifier ran for webhook",
        "ok alerts webhook took a test alert",
    ):
        assert line in report
    assert [alert["labels"]["alertname"] for alert in webhook.alerts] == ["PrefixwatchTest"]
    server.pipeline.settle()
    assert server.database.tuples(
        "SELECT (SELECT count() FROM requests), count() FROM findings"
    ) == [(0, 0)]


def test_it_reports_what_traffic_shows_and_a_contact_that_refuses(server, webhook, simulator):
    recent = [replace(each, time_ns=time.time_ns()) for each in healthy(simulator, betas=())]
    post(server.url, otlp(recent, **{"prefixwatch.dropped_spans": 5}))
    server.pipeline.settle()
    webhook.status = 404
    report = doctor(server.url, "--test-alert", "--webhook", webhook.url, code=1)
    assert "warn traffic 3 requests lacked the beta" in report
    assert "warn traffic 5 spans were dropped" in report
    assert "fail alerts webhook took no test alert: it answered 404" in report
    assert webhook.url not in report


def test_it_names_a_missing_server_and_a_wrong_token(storage):
    assert "nothing is listening there" in doctor(f"http://127.0.0.1:{free_port()}", code=1)
    with run_server(storage, token="right") as server:
        report = doctor(server.url, code=1, env={"PREFIXWATCH_TOKEN": "wrong"})
    assert re.search("fail endpoint .*401.*PREFIXWATCH_TOKEN", report)


def test_it_finds_where_a_fleet_is_broken(kafka, shared_storage):
    env = environment(kafka, shared_storage)
    with shared_storage.open_for_processing(), run_collector(kafka) as url:
        report = doctor(url, "--wait", "0", "--kafka-topic", "misspelt", code=1, env=env)
        assert "fail kafka there is no topic misspelt" in report
        report = doctor(url, "--wait", "0", code=1, env=env)
        for line in ("has no reader", "did not arrive", "fail processor none is running"):
            assert line in report

        produce(kafka, b"not otlp")
        with run_server(shared_storage, kafka=kafka, receive=False):
            eventually(lambda: not uncommitted(kafka))
            report = doctor(url, code=0, env=env)
    assert "12 partitions; readers: 1" in report
    assert "dead letters: 1. The first: the body is not a protobuf" in report
    assert "ok database the test span arrived" in report


@contextmanager
def grafana(rules, health):
    """Stands in for the two calls of Grafana's API that the check makes."""

    async def answer(request):
        if request.headers.get("Authorization") != "Bearer right":
            raise web.HTTPUnauthorized
        return web.json_response(health if request.path.endswith("health") else rules)

    app = web.Application()
    for path in ("/api/v1/provisioning/alert-rules", "/api/datasources/uid/ours/health"):
        app.router.add_get(path, answer)
    with listen(Address.parse(":0"), None) as listener, serving(app, listener):
        yield local_url(listener)


RULE = {"title": "PrefixBindingMismatch", "data": [{"datasourceUid": "ours"}]}


@pytest.mark.parametrize(
    ("rules", "status", "token", "found"),
    [
        ([RULE], "OK", "right", "reaches ClickHouse"),
        ([RULE], "OK", "wrong", "refuses the login"),
        ([RULE], "ERROR", "right", "datasource fails: no route"),
        ([RULE | {"isPaused": True}], "OK", "right", "is paused"),
        ([RULE | {"title": "Another"}], "OK", "right", "has no rule"),
    ],
)
def test_grafana_is_checked(rules, status, token, found):
    with grafana(rules, {"status": status, "message": "no route"}) as url:
        check = check_grafana(url, token)
    assert found in check.found
    assert (check.verdict == "ok") == (found == "reaches ClickHouse")
