"""Recovery from a binding 400, through the hook and the proxy, against the simulator."""

import asyncio
import json
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta

import anthropic
import boto3
import httpx2
import pytest

import prefixwatch
from prefixwatch.auditing.audit import find
from prefixwatch.collector.export.exporter import Exporter
from prefixwatch.collector.rewrite.recovery import Recoverable, Recovery
from prefixwatch.collector.wire.routes import find_route
from prefixwatch.core.exchange import REPORTING_BETA
from prefixwatch.simulator.server import serve
from tests.support.proxied import proxy_to
from tests.support.server import eventually, feed
from tests.support.simulated import API_KEY, MODEL, tool
from tests.support.wire import mock_http

BEDROCK_ID = f"us.anthropic.{MODEL}"
REFUSAL = b'{"message": "messages.1.content.0: The block is bound to a different conversation"}'


class Agent:
    def __init__(self, send, **fields):
        self.send, self.fields, self.messages = send, fields, []

    def turns(self, *systems):
        for system in systems:
            asked = [*self.messages, {"role": "user", "content": f"Step {len(self.messages)}"}]
            ask = {"model": MODEL, "max_tokens": 99, "system": system, "messages": asked}
            content = self.send(**ask | self.fields).to_dict()["content"]
            self.messages = [*asked, {"role": "assistant", "content": content}]
        return self


def sender(url, mode="plain"):
    options = {"base_url": url, "api_key": API_KEY, "max_retries": 0}

    def send(**ask):
        with anthropic.Anthropic(**options) as client:
            if mode == "plain":
                return client.beta.messages.create(**ask)
            with client.beta.messages.stream(**ask) as stream:
                return stream.get_final_message()

    async def send_async(**ask):
        async with anthropic.AsyncAnthropic(**options) as client:
            if mode == "async":
                return await client.beta.messages.create(**ask)
            async with client.beta.messages.stream(**ask) as stream:
                return await stream.get_final_message()

    return (lambda **ask: asyncio.run(send_async(**ask))) if "async" in mode else send


@pytest.fixture(params=["hook", "proxy"])
def recovering(request, span_catcher, simulator_url):
    """The base URL for a client whose calls are recovered, and exported to the catcher."""
    with ExitStack() as stack:
        if request.param == "hook":
            prefixwatch.instrument(recover=True)
            yield simulator_url
        else:
            stack.callback((exporter := Exporter()).close)
            yield stack.enter_context(proxy_to(simulator_url, exporter.submit, recovery=Recovery()))


def exported(catcher, count):
    eventually(lambda: len(catcher.spans) == count)
    exchanges = catcher.exchanges()
    for exchange, span in zip(exchanges, catcher.spans, strict=True):
        exchange.time_ns, exchange.span_id = span.start_time_unix_nano, span.span_id.hex()
    return exchanges


def mismatches(exchanges):
    """The outcome and recovery of each, which must all be one incident."""
    findings = find(exchanges)
    found = [mismatch for finding in findings for mismatch in finding.mismatches]
    assert len({(m.incident, m.cause) for m in found}) == 1
    assert found[0].cause == "system_rerendered"
    assert not any(finding.warnings for finding in findings)
    return [(m.outcome, m.recovery) for m in found]


def statuses(simulator):
    return [capture["response"]["status"] for capture in simulator.captures]


def thinking_sent(simulator):
    bodies = [capture["request"]["body"] for capture in simulator.captures]
    return [json.dumps(body["messages"]).count('"signature"') for body in bodies]


@pytest.mark.parametrize("mode", ["plain", "stream", "async", "async stream"])
def test_one_retry_and_then_it_is_kept(recovering, mode, simulator, span_catcher):
    Agent(sender(recovering, mode)).turns("A", "B", "B", "B")
    Agent(sender(recovering, mode)).turns("A", "A")
    assert statuses(simulator) == [200, 400, 200, 200, 200, 200, 200]
    bystander = simulator.captures[-1]["request"]
    assert "thinking" not in bystander["body"]
    assert REPORTING_BETA not in str(bystander["headers"])
    exchanges = exported(span_catcher, 7)
    assert mismatches(exchanges) == [("rejected", "")] + [("dropped", "drop_block")] * 3
    assert REPORTING_BETA in exchanges[2].betas


@pytest.mark.parametrize("betas", [[], [REPORTING_BETA]])
def test_stripping_spares_newer_thinking_and_still_alerts(
    recovering, betas, simulator, span_catcher
):
    # This setting refuses `block_binding`.
    agent = Agent(sender(recovering), thinking={"type": "between_tools"}, betas=betas)
    agent.turns("A", "A", "B", "B", "B")
    assert statuses(simulator) == [200, 200, 400, 200, 200, 200]
    assert thinking_sent(simulator) == [0, 1, 2, 0, 1, 2]
    later = [("unreported", "strip_thinking")] * 3
    assert mismatches(exported(span_catcher, 6)) == [("rejected", ""), *later]
    agent.turns("C")
    assert statuses(simulator)[6:] == [400, 200]


def test_the_pipeline_finds_each_stripped_turn(span_catcher, simulator_url, pipeline, database):
    prefixwatch.instrument(recover=True)
    Agent(sender(simulator_url), thinking={"type": "between_tools"}).turns("A", "B", "B", "B")
    feed(pipeline, *([exchange] for exchange in exported(span_catcher, 5)))
    assert database.tuples("SELECT count(), uniqExact(incident) FROM mismatches") == [(4, 1)]


def test_the_callers_own_setting_wins(recovering, simulator):
    agent = Agent(sender(recovering)).turns("A", "B")
    strict = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    agent.fields = {"thinking": strict, "betas": [REPORTING_BETA]}
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        agent.turns("B")
    assert statuses(simulator) == [200, 400, 200, 400]


@pytest.mark.parametrize("mode", ["plain", "stream", "async stream"])
def test_any_other_400_reaches_the_caller(recovering, mode, simulator):
    agent = Agent(sender(recovering, mode)).turns("A")
    agent.messages[1]["content"][0]["signature"] = "AAAA"
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
        agent.turns("A")
    assert statuses(simulator) == [200, 400]


def test_token_counts_and_threads(recovering, simulator):
    agent = Agent(send := sender(recovering)).turns("A")
    ask = {"model": MODEL, "messages": [*agent.messages, {"role": "user", "content": "More"}]}
    reply = send(**ask, max_tokens=9, tools=[tool("a")], extra_body={"thread": {"type": "create"}})
    result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "Done"}
    thread = {"thread": {"type": "continue", "previous_message_id": reply.id}}
    messages = [{"role": "user", "content": [result]}]
    send(model=MODEL, max_tokens=9, messages=messages, extra_body=thread)
    ask["messages"][:2] = Agent(send).turns("A").messages
    with anthropic.Anthropic(base_url=recovering, api_key=API_KEY) as client:
        assert client.messages.count_tokens(**ask).input_tokens > 0
    assert statuses(simulator) == [200, 400, 200, 200, 200, 400, 200]


@pytest.mark.parametrize(
    ("settings", "recovers"),
    [
        ({}, False),
        ({"recover_until": date(2020, 1, 1)}, False),
        ({"recover": True, "recover_until": "2020-01-01"}, False),
        ({"recover_until": datetime.now(UTC) + timedelta(days=1)}, True),
    ],
)
def test_it_is_opt_in_and_can_end(settings, recovers, span_catcher, simulator_url):
    prefixwatch.instrument(**settings)
    agent = Agent(sender(simulator_url)).turns("A")
    with ExitStack() if recovers else pytest.raises(anthropic.BadRequestError):
        agent.turns("B")


def test_never_a_third_attempt_and_stripping_is_the_last_resort(span_catcher, simulator):
    def gateway(request):
        """Loses the beta header."""
        answer = simulator.post(json.loads(request.content))
        return httpx2.Response(answer.status, headers=answer.headers, content=answer.body)

    prefixwatch.instrument(recover=True)
    client = anthropic.Anthropic(api_key=API_KEY, http_client=mock_http(gateway))
    agent = Agent(client.messages.create).turns("A")
    with pytest.raises(anthropic.BadRequestError):
        agent.turns("B")
    agent.turns("B", "B")
    assert statuses(simulator) == [200, 400, 400, 400, 200, 200]


def platform_answer(simulator, body, header=""):
    betas = [*body.pop("anthropic_beta", []), *filter(None, [header])]
    body.pop("anthropic_version", None)
    return simulator.post(body | {"model": MODEL}, betas=betas)


@pytest.mark.parametrize("platform", ["bedrock", "foundry"])
def test_each_platform_gets_what_it_takes(platform, span_catcher, simulator):
    def respond(request):
        assert int(request.headers["content-length"]) == len(request.content)
        assert "anthropic-beta" not in request.headers
        answer = platform_answer(simulator, json.loads(request.content))
        return httpx2.Response(answer.status, headers=answer.headers, content=answer.body)

    prefixwatch.instrument(recover=True)
    if platform == "bedrock":
        keys = {"aws_access_key": "fake", "aws_secret_key": "fake", "aws_region": "us-east-1"}
        client = anthropic.AnthropicBedrock(**keys, http_client=mock_http(respond))
    else:
        client = anthropic.AnthropicFoundry(
            api_key="fake", base_url="https://a.invalid", http_client=mock_http(respond)
        )
    Agent(client.messages.create, model=BEDROCK_ID).turns("A", "B", "B")
    later = ("dropped", "drop_block") if platform == "bedrock" else ("unreported", "strip_thinking")
    assert mismatches(exported(span_catcher, 4)) == [("rejected", ""), later, later]


@pytest.mark.parametrize(
    ("model", "later"),
    [(BEDROCK_ID, "drop_block"), (f"us-gov.anthropic.{MODEL}", "strip_thinking")],
)
def test_boto3(model, later, span_catcher, simulator):
    def respond(path, headers, body):
        return platform_answer(simulator, json.loads(body))

    def send(model, **ask):
        answer = client.invoke_model(modelId=model, body=json.dumps(ask))
        return anthropic.types.Message.construct(**json.load(answer["body"]))

    prefixwatch.instrument(recover=True)
    with serve(respond, "127.0.0.1", 0) as url:
        keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
        client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
        Agent(send, model=model).turns("A", "B", "B")
    assert statuses(simulator) == [200, 400, 200, 200]
    assert [recovery for _, recovery in mismatches(exported(span_catcher, 4))] == ["", later, later]


def test_converse_and_a_turn_of_nothing_but_thinking():
    reasoning = {"reasoningContent": {"reasoningText": {"text": "", "signature": "c2ln"}}}
    user = {"role": "user", "content": [{"text": "Hi"}]}
    body = {"messages": [user, {"role": "assistant", "content": [reasoning]}, user]}

    def retried(model):
        route = find_route("POST", f"/model/{model}/converse")
        retry = Recoverable(Recovery(), route, json.dumps(body).encode()).retry(REFUSAL)
        return json.loads(retry.body)

    assert retried(f"us-gov.anthropic.{MODEL}") == {"messages": [user, user]}
    assert retried(BEDROCK_ID)["additionalModelRequestFields"] == {
        "thinking": {
            "type": "adaptive",
            "block_binding": {"prefix_mismatch_behavior": "drop_block"},
        },
        "anthropic_beta": [REPORTING_BETA],
    }
