import json
import signal
import socket

import pytest

from prefixwatch.alerts.settings import Alerting
from prefixwatch.core.errors import SetupError
from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.support.cli import cli
from tests.support.incidents import edited_system
from tests.support.server import eventually, get, post, serve_process
from tests.support.spans import otlp


def test_an_edit_reaches_the_webhook_and_the_api(server, webhook, simulator):
    exchanges = edited_system(simulator, turns_after=2)
    for exchange in exchanges:
        assert post(server.url, otlp([exchange])).status == 200
    [alert] = eventually(lambda: webhook.alerts)
    assert alert["labels"]["first_changed"] == "system"
    assert alert["labels"]["cause"] == "system_rerendered"
    assert alert["labels"]["version"] == "2"

    server.pipeline.settle()
    newest, oldest = get(f"{server.url}/api/mismatches").json()["mismatches"]
    assert newest["incident"] == oldest["incident"] == alert["labels"]["incident"]
    assert (newest["request_id"], newest["trace_id"]) == (
        exchanges[3].request_id,
        exchanges[3].trace_id,
    )
    assert (newest["version"], newest["producer_version"]) == ("2", "1")
    assert (newest["first_seen"], newest["first_seen_version"]) == (oldest["time"], "2")
    assert get(f"{server.url}/healthz").json()["spans"] == 4
    assert b"prefixwatch_spans_total 4.0" in get(f"{server.url}/metrics").data


def test_commands_work_while_it_runs_and_after_it_has_drained(tmp_path, simulator):
    data = tmp_path / "data"
    exchanges = edited_system(simulator, service="shop\x1b[2J")
    with serve_process(tmp_path / "log", "--data", data) as (process, url):
        assert f"No requests have reached {url}" in cli("mismatches", "--data", data)
        post(url, otlp(exchanges))
        [found] = eventually(
            lambda: json.loads(cli("mismatches", "--server", url, "--json"))["mismatches"]
        )
        running = cli("explain", found["incident"], "--data", data)
        with pytest.raises(SetupError, match="is locked"), run_server(Storage(data)):
            pass
        post(url, otlp(edited_system(simulator)))
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0

    assert cli("explain", found["incident"][:6], "--data", data) == running
    for part in ("(version 2)", "(version 1)", "system_rerendered", "<- first change", "fix"):
        assert part in running
    table = cli("mismatches", "--data", data)
    assert table.count("system_rerendered") == 2
    assert "\x1b" not in running + table
    assert "No incident" in cli("explain", "nothing", "--data", data, code=2)


def test_what_was_acknowledged_survives_sigkill(tmp_path, simulator, webhook):
    data = tmp_path / "data"
    exchanges = [e for _ in range(5) for e in edited_system(simulator)]
    with serve_process(tmp_path / "log", "--data", data) as (process, url):
        assert post(url, otlp(exchanges)).status == 200
        process.kill()
    assert cli("mismatches", "--data", data).count("system_rerendered") == 5

    with run_server(Storage(data), alerting=Alerting(webhook=webhook.url)) as server:
        post(server.url, otlp(exchanges))
        server.pipeline.settle()
        assert server.database.tuples("SELECT sum(requests) FROM usage_rollup") == [(15,)]
    assert len(webhook.alerts) == 5


def test_the_webhook_is_retried_across_a_restart_and_then_left_alone(storage, webhook, simulator):
    spans = otlp(edited_system(simulator))
    webhook.status = 500
    with run_server(storage, alerting=Alerting(webhook=webhook.url)) as server:
        post(server.url, spans)
        eventually(lambda: webhook.refused)
    webhook.status = 200
    for _ in range(2):
        with run_server(storage, alerting=Alerting(webhook=webhook.url)) as server:
            post(server.url, spans)
    [alert] = webhook.alerts
    assert alert["fingerprint"] == webhook.refused[0]["alerts"][0]["fingerprint"]


def test_pages_cover_every_mismatch_once(server, simulator):
    exchanges = edited_system(simulator, turns_after=7, service="it's \\ {x}")
    for exchange in exchanges[2:]:
        exchange.time_ns = exchanges[2].time_ns
    post(server.url, otlp(exchanges + edited_system(simulator)))
    server.pipeline.settle()
    seen, cursor = [], ""
    while cursor is not None:
        query = f"limit=3&service=it's%20%5C%20%7Bx%7D&since=2020-01-01&after={cursor}"
        page = get(f"{server.url}/api/mismatches?{query}").json()
        seen += [record["request_id"] for record in page["mismatches"]]
        cursor = page["next"]
    assert sorted(seen) == sorted(exchange.request_id for exchange in exchanges[2:])
    for query in ("since=soon", "after=1", "servce=x"):
        assert get(f"{server.url}/api/mismatches?{query}").status == 400


def test_bad_settings_are_named(tmp_path):
    serve = ("serve", "--data", tmp_path / "data", "--listen")
    assert "PREFIXWATCH_TOKEN" in cli(*serve, "0.0.0.0:0", code=2)
    assert "HOST:PORT" in cli(*serve, "4318", code=2)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        address = f"127.0.0.1:{busy.getsockname()[1]}"
        assert f"{address}: Address already in use" in cli(*serve, address, code=2)
    assert "not a data folder" in cli("mismatches", "--data", tmp_path, code=2)


def test_an_absent_clickhouse_is_named_without_its_password(caplog):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        output = cli("mismatches", "--clickhouse", f"https://me:hunter2@{address}", code=2)
    assert f"https://{address}" in output
    assert "hunter2" not in output + caplog.text
