"""The simulator's responses beside real ones, and its answers to bad requests."""

import http.client
import json
import random
from urllib.parse import urlsplit

import pytest

from prefixwatch.simulator import REPORTING_BETA, Reply, Simulator, text
from tests.support.agents.edit_table import rich_chat
from tests.support.simulated import Chat, tool


def exchanges(recordings, name):
    lines = (recordings / f"pydantic-ai--{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def fields(value, path=""):
    if isinstance(value, list):
        return set().union(*(fields(item, path) for item in value))
    if isinstance(value, dict):
        return set().union(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    return {path}


def events(stream):
    return [json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:")]


@pytest.mark.parametrize(
    "name",
    [
        "binding-fable-5-1-drop",
        "binding-fable-5-1-drop-streamed",
        "binding-fable-5-2-error-then-drop",
        "binding-opus-5-5-error",
        "binding-opus-5-not-bound",
    ],
)
def test_recorded_requests_get_the_recorded_answers(recordings, simulator, name):
    """Each real signature is swapped for the one that the simulator gave in its place."""
    signatures = {}
    for exchange in exchanges(recordings, name):
        request, real = exchange["request"], exchange["response"]
        sent = json.dumps(request["body"])
        for theirs, ours in signatures.items():
            sent = sent.replace(theirs, ours)
        body = json.loads(sent)
        for message in body["messages"]:
            for block in message["content"]:
                if isinstance(block, dict) and block["type"] == "thinking":
                    block["thinking"] = ""
        # Some recordings lack request headers, but their answers show whether the beta was sent.
        reported = "input_transformations" in str(real) or "block_binding" in sent
        response = simulator.post(body, betas=[REPORTING_BETA] if reported else [])
        assert response.status == real["status"]
        if response.status == 400:
            assert response.json()["error"] == real["body"]["error"]
            continue
        expected, actual = real["body"], response.json() if not response.streamed else None
        if response.streamed:
            expected, actual = events(expected), events(response.body.decode())
            report = expected[0]["message"].get("input_transformations")
            issued = [e["delta"].get("signature") for e in expected if "delta" in e]
        else:
            report = expected.get("input_transformations")
            issued = [block.get("signature") for block in expected["content"]]
        assert response.message.get("input_transformations") == report
        assert {
            field for field in fields(expected) - fields(actual) if "container" not in field
        } == set()
        signatures |= dict.fromkeys(
            filter(None, issued), response.message["content"][0]["signature"]
        )


def test_default_replies(simulator):
    chat = Chat(simulator, tools=[tool("a"), tool("b")])
    assert chat.turn().message["content"][1]["input"] == {"query": "example"}
    assert chat.turn().message["stop_reason"] == "end_turn"
    assert "a@b.test" in chat.turn("Repeat this: a@b.test").message["content"][1]["text"]
    chat.body["tool_choice"] = {"type": "tool", "name": "b"}
    assert chat.turn().message["content"][1]["name"] == "b"


def test_a_responder_sees_the_request():
    simulator = Simulator(responder=lambda body: Reply([text(body["system"])]))
    assert Chat(simulator, system="Echo").turn().message["content"] == [text("Echo")]


def test_a_mangled_request_gets_an_answer(simulator):
    rng = random.Random(0)
    extra = {
        "cache_control": {"type": "ephemeral"},
        "tool_choice": {"type": "tool", "name": "fetch"},
    }
    chat = rich_chat(simulator, diagnostics={"previous_message_id": None}, **extra)
    statuses = set()
    for _ in range(1000):
        parent = body = json.loads(json.dumps(chat.body))
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (isinstance(parent[key], dict | list) and parent[key]) or rng.random() < 0.2:
                break
            parent = parent[key]
        parent[key] = rng.choice([None, 1, "x", [], {}, [1], {"type": 1}])
        statuses.add(simulator.post(body, betas=chat.betas).status)
    assert statuses == {200, 400}
    assert simulator.handle("/v1/messages", {}, b"\xff{").status == 400
    assert simulator.post(chat.body, path="/v1/other").status == 404


def test_chunked_requests_share_a_connection(simulator_url):
    connection = http.client.HTTPConnection(urlsplit(simulator_url).netloc)
    body = b'{"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "Hi"}]}'
    for _ in range(2):
        connection.request("POST", "/v1/messages", iter([body[:9], body[9:]]))
        response = connection.getresponse()
        assert json.load(response)["type"] == "message"
        assert not response.will_close
    connection.request("POST", "/v1/messages", headers={"content-length": str(2**30)})
    assert connection.getresponse().status == 413
    connection.close()
