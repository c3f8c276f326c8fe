"""From a call of the real SDK, through the hook and `serve`, to the webhook."""

import json
import os
import subprocess
import sys

import anthropic
import httpx2
import pytest

import prefixwatch
from prefixwatch.simulator import Simulator, text, thinking, tool_use
from prefixwatch.sources.storage import Storage
from tests.support.server import eventually, get, serve_process
from tests.test_recordings import NOT_BOUND, OUTCOMES, UNENFORCED, expected

CANARY = "canary7f3a9c"

# One turn of a conversation whose history is kept in a file.
REPLICA = """
import json, logging, pathlib, sys
import anthropic, prefixwatch

logging.basicConfig(level=logging.INFO)
logging.getLogger("prefixwatch").setLevel(logging.DEBUG)
prefixwatch.instrument(add_beta=True)
file = pathlib.Path(sys.argv[1])
body = json.loads(file.read_text())
reply = anthropic.Anthropic().messages.create(**body)
body["messages"].append({"role": "assistant", "content": reply.to_dict()["content"]})
file.write_text(json.dumps(body))
"""


def clean_environment(**settings):
    ours = ("PREFIXWATCH_", "OTEL_", "ANTHROPIC_")
    return {k: v for k, v in os.environ.items() if not k.startswith(ours)} | settings


def test_an_edit_in_another_process_reaches_the_webhook_and_no_text_does(tmp_path, webhook):
    simulator, file, logs = Simulator(), tmp_path / "history.json", []
    simulator.script(
        [thinking(CANARY), tool_use("search", query=CANARY)], [thinking(), text(CANARY)]
    )
    body = {
        "model": "claude-fable-5-2",
        "max_tokens": 100,
        "system": CANARY,
        "tools": [{"name": "search", "description": CANARY, "input_schema": {"type": "object"}}],
        "thinking": {
            "type": "adaptive",
            "block_binding": {"prefix_mismatch_behavior": "drop_block"},
        },
        "messages": [],
    }
    options = ["--data", str(tmp_path / "data"), "--webhook", webhook.url]
    with simulator.serve() as api, serve_process(tmp_path / "log", *options) as (_, url):

        def turn(content, version):
            body["messages"].append({"role": "user", "content": content})
            file.write_text(json.dumps(body))
            environment = clean_environment(
                PREFIXWATCH_ENDPOINT=url,
                ANTHROPIC_BASE_URL=api,
                ANTHROPIC_API_KEY=f"sk-ant-{CANARY}",
                OTEL_SERVICE_NAME="orders",
                OTEL_RESOURCE_ATTRIBUTES=f"service.version={version}",
            )
            command = [sys.executable, "-c", REPLICA, str(file)]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            logs.append(done.stderr)
            body.update(json.loads(file.read_text()))

        turn(CANARY, "1")
        call = body["messages"][1]["content"][1]
        turn([{"type": "tool_result", "tool_use_id": call["id"], "content": CANARY * 9}], "1")
        body["messages"][2]["content"][0]["content"] = CANARY
        turn("Go on.", "2")
        eventually(lambda: "messages.2.content.0" in json.dumps(webhook.bodies))
        [mismatch] = get(f"{url}/api/mismatches").json()["mismatches"]

    assert mismatch["cause"] == "tool_results_rewritten"
    assert (mismatch["producer_version"], mismatch["version"]) == ("1", "2")
    signature = body["messages"][1]["content"][0]["signature"]
    files = [path.read_bytes() for path in (tmp_path / "data").rglob("*") if path.is_file()]
    stored = every_stored_value(tmp_path / "data")
    assert mismatch["request_id"].encode() in stored
    texts = [*logs, (tmp_path / "log").read_text(), json.dumps(webhook.bodies)]
    for place in [stored, *files, *map(str.encode, texts)]:
        assert CANARY.encode() not in place
        assert signature[-30:].encode() not in place


def every_stored_value(folder):
    """Files are compressed, so the tables are read as well."""
    with Storage(folder).open() as database:
        tables = database.rows(
            "SELECT name FROM system.tables "
            "WHERE database = currentDatabase() AND engine LIKE '%MergeTree'"
        )
        return repr([database.rows(f"SELECT * FROM {table['name']}") for table in tables]).encode()


@pytest.mark.usefixtures("span_catcher")  # for its clean environment
def test_real_traffic_replayed_through_the_sdk(recordings, server, monkeypatch):
    monkeypatch.setenv("PREFIXWATCH_ENDPOINT", server.url)
    paths = sorted(recordings.glob("pydantic-ai--binding-*.jsonl"))
    for path in paths:
        monkeypatch.setenv("OTEL_SERVICE_NAME", path.name)
        prefixwatch.instrument()
        for line in path.read_text().splitlines():
            replay(json.loads(line))
    assert prefixwatch.flush()
    server.pipeline.settle()

    found = sorted(
        get(f"{server.url}/api/mismatches").json()["mismatches"], key=lambda m: m["time"]
    )
    answers = [
        (entry["file"], OUTCOMES[entry["api_verdict"]["type"]], entry["block_in_request"])
        for entry in expected(recordings)
        if recordings / entry["file"] in paths
    ]
    answers.append((UNENFORCED, "unreported", "messages.1.content.0"))
    assert sorted((m["service"], m["outcome"], m["block_path"]) for m in found) == sorted(answers)
    assert {(m["first_changed"], m["cause"]) for m in found} == {("system.0", "system_rerendered")}
    assert recordings / NOT_BOUND in paths


def replay(capture):
    request, response = capture["request"], capture["response"]
    body = response["body"]
    content = body if isinstance(body, str) else json.dumps(body)
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(response["status"], headers=response["headers"], content=content)
    )
    client = anthropic.Anthropic(
        api_key="replayed", timeout=60, http_client=httpx2.Client(transport=transport)
    )
    if response["status"] == 400:
        with pytest.raises(anthropic.BadRequestError):
            client.beta.messages.create(**request["body"])
    else:
        list(client.beta.messages.create(**request["body"]))
