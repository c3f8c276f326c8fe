"""The context manager, around the real SDK and each kind of stand-in for the API."""

import asyncio
import copy
import itertools
from unittest.mock import patch

import anthropic
import httpx2
import pytest
import vcr

from prefixwatch import HistoryError, HistoryWarning, check_history
from prefixwatch.collector.hook import attempt
from tests.support.simulated import API_KEY, MODEL

THINKING = {"type": "thinking", "thinking": "", "signature": "sig"}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "search", "input": {}}
OK = {"type": "text", "text": "OK"}
REPLIES = {
    "always OK": lambda n: [OK],
    "numbered text": lambda n: [{"type": "text", "text": f"Reply {n}"}],
    "one tool id": lambda n: [CALL],
    "one signature": lambda n: [THINKING, OK],
    "one signature and tool id": lambda n: [THINKING, CALL],
    "fresh signatures": lambda n: [THINKING | {"signature": f"sig{n}"}, CALL],
}


def mocked(content):
    count = itertools.count()

    def answer(request):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-test"}
        message |= {"content": content(next(count)), "input_transformations": []}
        message["usage"] = {"input_tokens": 1, "output_tokens": 1}
        return httpx2.Response(200, json=message, headers={"request-id": "req_1"})

    transport = httpx2.MockTransport(answer)
    return anthropic.Anthropic(api_key=API_KEY, http_client=httpx2.Client(transport=transport))


class Agent:
    def __init__(self, client, topic="tides", model=MODEL, **fields):
        self.client, self.topic, self.messages = client, topic, []
        self.fields = {"model": model, "max_tokens": 99, "system": f"About {topic}."} | fields

    def turns(self, count):
        for _ in range(count):
            word = "abcdefghijklmnop"[len(self.messages)]
            self.messages.append({"role": "user", "content": f"{self.topic} {word}?"})
            reply = self.client.messages.create(messages=self.messages, **self.fields)
            self.messages.append({"role": "assistant", "content": reply.to_dict()["content"]})
        return self


def edit_system(agent):
    agent.fields["system"] += " It is Tuesday."


EDITS = {
    "system_rerendered": edit_system,
    "rolling_truncation": lambda agent: agent.messages.__delitem__(slice(2)),
    "message_edited": lambda agent: agent.messages[2].update(content="[redacted]"),
    "first_message_rewritten": lambda agent: agent.messages[0].update(content="Afresh"),
    "tool_set_changed": lambda agent: agent.fields.update(
        tools=[{"name": "new", "input_schema": {"type": "object"}}]
    ),
}


def failure(client, edit=edit_system, **options):
    with pytest.raises(HistoryError) as caught, check_history():  # noqa: PT012
        agent = Agent(client, **options).turns(3)
        edit(agent)
        agent.turns(2)
    return str(caught.value)


@pytest.mark.parametrize("cause", EDITS)
@pytest.mark.parametrize("replies", REPLIES)
def test_an_edit_fails_whatever_the_mock_says(replies, cause):
    report = failure(mocked(REPLIES[replies]), EDITS[cause])
    assert "call 4 (test_check_history.py:" in report
    assert f"cause         {cause}" in report


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("replies", REPLIES)
def test_forks_rewinds_and_separate_conversations_pass(replies):
    client = mocked(REPLIES[replies])
    with check_history():
        one, other = Agent(client).turns(2), Agent(client, "moons").turns(1)
        fork = copy.copy(one)
        fork.messages, fork.topic = copy.deepcopy(one.messages), "waves"
        for agent in (one, other, fork, one):
            agent.turns(1)
        del one.messages[2:]
        one.turns(2)
        Agent(client).turns(2)


def test_a_history_that_the_test_wrote_itself_passes():
    with check_history():
        client = mocked(REPLIES["always OK"])
        Agent(client).turns(1)
        agent = Agent(client, "moons")
        agent.messages += [
            {"role": "user", "content": "Hm"},
            {"role": "assistant", "content": "OK"},
        ]
        agent.turns(2)
    with check_history():
        agent = Agent(mocked(REPLIES["one signature"]))
        agent.messages += [{"role": "user", "content": "Hm"}]
        agent.messages += [{"role": "assistant", "content": [THINKING, OK]}]
        agent.turns(2)


def test_an_edit_with_thinking_disabled_passes(claude):
    with check_history():
        agent = Agent(claude, thinking={"type": "disabled"}).turns(2)
        edit_system(agent)
        agent.turns(1)


def test_a_model_that_does_not_check_yet_fails_with_the_place_diff_and_fix(claude):
    report = failure(claude, model="claude-opus-5")
    for part in ("first changed system", "| +About tides. It is Tuesday.", "Freeze `system`"):
        assert part in report


def test_the_api_s_own_400_gets_the_explanation(claude):
    with pytest.raises(anthropic.BadRequestError) as caught, check_history():  # noqa: PT012
        agent = Agent(claude).turns(2)
        edit_system(agent)
        agent.turns(1)
    assert "+About tides. It is Tuesday." in caught.value.__notes__[0]
    assert attempt.observers == []


def test_a_cassette_recorded_before_the_bug_does_not_hide_it(claude, simulator, tmp_path):
    cassette = str(tmp_path / "agent.yaml")
    with vcr.use_cassette(cassette), check_history():
        Agent(claude).turns(5)
    with vcr.use_cassette(cassette, record_mode="none"):
        assert "system_rerendered" in failure(claude)
    assert len(simulator.captures) == 5


def test_async_streams_are_watched(simulator_url):
    async def agent():
        messages = [{"role": "user", "content": "Hi"}]
        async with anthropic.AsyncAnthropic(base_url=simulator_url, api_key=API_KEY) as client:
            for system in ("One", "Two"):
                fields = {"model": "claude-opus-5", "max_tokens": 9, "system": system}
                async with client.messages.stream(messages=messages, **fields) as stream:
                    reply = await stream.get_final_message()
                messages += [{"role": "assistant", "content": reply.content}, messages[0]]

    with pytest.raises(HistoryError, match="system_rerendered"), check_history():
        asyncio.run(agent())


def test_stripped_thinking_is_a_warning(claude):
    with pytest.warns(HistoryWarning, match="thinking_stripped"), check_history():  # noqa: PT031
        agent = Agent(claude, "tides " * 50).turns(1)
        del agent.messages[1]["content"][0]
        agent.turns(1)


def test_block_binding_without_its_beta_is_a_warning_though_a_mock_accepts_it():
    setting = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    with pytest.warns(HistoryWarning, match="would reject"), check_history():
        Agent(mocked(REPLIES["always OK"]), thinking=setting).turns(1)


def test_a_mock_of_create_is_called_out(claude):
    with (
        pytest.raises(HistoryError, match=r"no call to Claude.*Mock"),
        patch.object(anthropic.resources.Messages, "create"),
        check_history(),
    ):
        claude.messages.create(messages=[])


@pytest.mark.parametrize("replies", ["one signature", "fresh signatures"])
def test_an_edit_passes_once_all_older_thinking_is_removed(replies):
    with check_history():
        agent = Agent(mocked(REPLIES[replies])).turns(2)
        for reply in agent.messages[1::2]:
            del reply["content"][0]
        edit_system(agent)
        agent.turns(2)
