"""The real SDK against the simulator's HTTP server."""

import subprocess
import sys

import anthropic
import pytest
from anthropic.lib.middleware import BetaAutoResumeMiddleware

from prefixwatch.simulator import REPORTING_BETA, Reply, redacted_thinking, text, thinking, tool_use
from tests.support.simulated import API_KEY, DROP_BLOCK, MODEL, Clock

HELLO = {"model": MODEL, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}


def follow_up(reply):
    turns = [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "More"}]
    return HELLO | {"messages": HELLO["messages"] + turns}


@anthropic.beta_tool
def weather(city: str) -> str:
    """Look up the weather."""
    return f"Sunny in {city}"


def test_an_edit_is_rejected_and_an_append_is_not(claude):
    request = follow_up(claude.messages.create(**HELLO))
    assert claude.messages.create(**request).stop_reason == "end_turn"
    assert claude.messages.count_tokens(model=MODEL, messages=request["messages"]).input_tokens > 0
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        claude.messages.create(**request, system="New")


def test_a_stream_adds_up_to_a_message_that_can_be_sent_back(claude, simulator):
    long = "Ünïcode, longer than a single delta. " * 3
    simulator.script([thinking(long), redacted_thinking(), text(long), tool_use("f", a=long, b=1)])
    with claude.beta.messages.stream(**HELLO) as stream:
        reply = stream.get_final_message()
    assert (reply.content[0].thinking, reply.content[2].text) == (long, long)
    assert reply.content[3].input == {"a": long, "b": 1}
    assert reply.usage.output_tokens > 1

    request = follow_up(reply) | {"betas": [REPORTING_BETA], "thinking": DROP_BLOCK}
    assert claude.beta.messages.create(**request).input_transformations == []
    with claude.beta.messages.stream(**request, system="New") as stream:
        dropped = stream.get_final_message().input_transformations
    assert [entry.path for entry in dropped] == ["messages.1.content.0", "messages.1.content.1"]


def test_queued_errors_are_retried(claude, simulator):
    simulator.fail(429)
    simulator.fail(529)
    claude.messages.create(**HELLO)
    assert [c["response"]["status"] for c in simulator.captures] == [429, 529, 200]
    assert API_KEY not in str(simulator.captures)


def test_the_tool_runner_continues_a_thread(claude, simulator):
    reply = claude.beta.messages.tool_runner(**HELLO, tools=[weather], system="Hi").until_done()
    first, second = (capture["request"]["body"] for capture in simulator.captures)
    assert (first["thread"]["type"], second["thread"]["type"]) == ("create", "continue")
    assert "tools" not in second
    assert reply.stop_reason == "end_turn"


def test_the_tool_runner_replays_an_idle_thread(claude, simulator):
    simulator.clock = Clock()
    for _ in claude.beta.messages.tool_runner(**HELLO, tools=[weather]):
        simulator.clock.now += 301
    assert [c["response"]["status"] for c in simulator.captures] == [200, 404, 200]


def test_auto_resume_finishes_a_cut_off_turn(simulator, simulator_url):
    simulator.script(Reply([thinking(), text("Half")], "max_tokens"), [thinking(), text("done")])
    middleware = [BetaAutoResumeMiddleware(max_resumes=1)]
    with anthropic.Anthropic(base_url=simulator_url, api_key="k", middleware=middleware) as client:
        reply = client.beta.messages.create(**HELLO)
        assert simulator.captures[1]["request"]["body"]["resumption"]["token"]
        assert client.beta.messages.create(**follow_up(reply)).stop_reason == "end_turn"


def test_the_command_serves_and_names_a_busy_port():
    command = [sys.executable, "-m", "prefixwatch", "simulate", "--listen"]
    with subprocess.Popen([*command, "127.0.0.1:0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip().rpartition("=")[2]
            with anthropic.Anthropic(base_url=url, api_key="k") as client:
                assert client.messages.create(**HELLO).content[0].type == "thinking"
            busy = subprocess.run([*command, url.removeprefix("http://")], capture_output=True)
        finally:
            process.terminate()
    assert busy.returncode == 2
    assert b"already in use" in busy.stderr
