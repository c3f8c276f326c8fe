"""`mismatches`, `explain`, `report` and `snooze`, and the mistakes that people make with them."""

import json
import os
import subprocess
import sys

import pytest

from prefixwatch.sources.storage import Storage
from tests.support.cli import cli
from tests.support.incidents import edited_system, healthy
from tests.support.kafka.broker import free_port
from tests.support.server import feed, serve_process
from tests.support.simulated import Chat
from tests.support.spans import exchanges_of


@pytest.fixture
def ask(server):
    return lambda *arguments, **options: cli(*arguments, "--server", server.url, **options)


def test_an_incident_is_found_by_whatever_on_call_has(ask, server, simulator):
    exchanges = edited_system(simulator, turns_after=2)
    feed(server.pipeline, exchanges)
    incident = json.loads(ask("mismatches", "--json"))["mismatches"][0]["incident"]
    link, last = f"{server.url}/incidents/{incident}", exchanges[-1]
    for name in (incident[:5], f" {incident.upper()}\n", link, last.request_id, last.trace_id):
        assert ask("explain", name).startswith(f"Incident {incident}")
    assert ask("mismatches", "--incident", incident[:5]).count("system_rerendered") == 2
    assert "No incident" in ask("explain", exchanges[0].request_id, code=2)
    assert "it is empty" in ask("explain", "", code=2)


def test_finding_nothing_is_told_from_looking_in_the_wrong_place(ask, server, simulator):
    for command in ("mismatches", "report"):
        assert f"No requests have reached {server.url}" in ask(command)
    feed(server.pipeline, healthy(simulator))
    assert ask("mismatches") == "No mismatches among 3 requests in all that is stored.\n"
    for command in ("mismatches", "report"):
        assert ask(command, "--service", "agnet").endswith("for service: agent\n")
    assert "for service: agent" in ask("report", "--service", "agnet", "--format", "csv")
    assert "'system_rerendered'" in ask("mismatches", "--cause", "system_rerenderd", code=2)


def test_stripped_thinking_is_shown_though_it_is_no_mismatch(ask, server, simulator):
    chat = Chat(simulator).turns(1)
    for message in chat.body["messages"]:
        if message["role"] == "assistant":
            message["content"] = [b for b in message["content"] if b["type"] != "thinking"]
    chat.turn()
    feed(server.pipeline, exchanges_of(simulator.captures))
    assert "Warning: thinking_stripped in agent" in ask("mismatches")
    assert "Warning" not in ask("mismatches", "--service", "another")


def test_a_report_says_when_its_range_begins_before_its_data(ask, server, simulator):
    feed(server.pipeline, healthy(simulator))
    assert "Nothing in this range is stored from before" in ask("report", "--since", "2020-01-01")
    assert "Nothing in this range" not in ask("report")
    assert ask("report", "--by", "model", "--by", "day", "--format", "csv").startswith(
        '"model","day",'
    )
    assert "prices that `serve`" in ask("report", PREFIXWATCH_PRICES="mine.toml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mismatch", "No such command"),
        ("report --tag a=1 --tag b=2", "takes one value"),
        ("report --until 1d --until 2d", "takes one value"),
        ("problems --since 1d --since 2d", "takes one value"),
        ("report --data here", "--server or --data, not both"),
        ("report -o bill.xlsx", "cannot be .xlsx"),
        ("snooze service=a --until 2020-01-01", "already begun"),
        ("mismatches", "Connection refused"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    output = cli(*arguments.split(), "--server", f"me:hunter2@127.0.0.1:{free_port()}", code=2)
    assert message in output
    assert "hunter2" not in output


def test_another_program_on_the_port_is_named(simulator):
    with simulator.serve() as url:
        assert "Is it `prefixwatch serve`" in cli("mismatches", "--server", url, code=2)


def test_the_running_server_comes_before_an_old_default_folder(tmp_path, simulator, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda _: tmp_path)
    with Storage().open_for_processing():
        pass
    with serve_process(tmp_path / "log", "--data", tmp_path / "other") as (_, url):
        assert f"reached {url}" in cli("mismatches", PREFIXWATCH_ENDPOINT=f"{url}/v1/traces")
        named = cli("mismatches", "--database", "prefixwatch", PREFIXWATCH_ENDPOINT=url)
        assert f"reached {tmp_path / 'data'}" in named
        monkeypatch.setattr("prefixwatch.sources.source.LOCAL_SERVER", url)
        assert f"reached {url}" in cli("mismatches", PREFIXWATCH_ENDPOINT=None)
    assert "No alert will be sent" in (tmp_path / "log").read_text()
    with simulator.serve() as not_ours:
        assert f"reached {tmp_path / 'data'}" in cli("report", PREFIXWATCH_ENDPOINT=not_ours)


def test_asking_a_server_and_help_load_nothing_of_the_server_extra(server, simulator):
    exchanges = edited_system(simulator)
    feed(server.pipeline, exchanges)
    script = f"""
import sys
from prefixwatch import *
from prefixwatch.cli import main
for line in ("mismatches", "explain {exchanges[-1].request_id}", "report", "snooze"):
    assert not main([*line.split(), "--server", "{server.url}"], standalone_mode=False)
assert main(["doctor"], standalone_mode=False) == 0
for name in ("serve", "process", "collect", "proxy", "doctor", "demo", "import"):
    assert not main([name, "--help"], standalone_mode=False)
assert not sys.modules.keys() & {{"aiohttp", "clickhouse_connect", "jinja2", "kafka", "pandas"}}
"""
    env = os.environ | {"PREFIXWATCH_ENDPOINT": server.url}
    subprocess.run([sys.executable, "-c", script], check=True, env=env, stdout=subprocess.DEVNULL)
