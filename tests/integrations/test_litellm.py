"""The recipe of docs/gateways.md: hook, LiteLLM, proxy, simulator and `serve`, all real."""

import os
import threading
from types import SimpleNamespace
from unittest import mock

import anthropic
import pytest
import urllib3

import prefixwatch
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.prices.totals import totals_of
from prefixwatch.serving.server import run_server
from prefixwatch.simulator import REPORTING_BETA, Simulator
from prefixwatch.sources.storage import Storage
from tests.support.findings import audit_files
from tests.support.litellm import MASTER_KEY, litellm
from tests.support.proxied import proxy_process
from tests.support.server import eventually, get
from tests.support.simulated import DROP_BLOCK, MODEL
from tests.support.spans import exchanges_of

# A plugin with a common fault, for the conversations that ask for it.
PLUGIN = """
import time
from litellm.integrations.custom_logger import CustomLogger

class Stamp(CustomLogger):
    async def async_pre_call_hook(self, user_api_key_dict, cache, data, call_type):
        if "stamp" in data.get("system", ""):
            data["system"] += f" The time is {time.time_ns()}."
        return data

stamp = Stamp()
"""

STORING = threading.Lock()


def store_in_turn(pipeline, requests, store=Pipeline.store):
    """A span shows in the database a moment before `settle` knows to wait for it."""
    with STORING:
        return store(pipeline, requests)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, simulator = tmp_path_factory.mktemp("litellm"), Simulator(record=True)
    (folder / "plugin.py").write_text(PLUGIN)
    plugin = "\nlitellm_settings:\n  callbacks: plugin.stamp\n"
    with (
        simulator.serve() as api,
        mock.patch.object(Pipeline, "store", store_in_turn),
        run_server(Storage(folder / "data")) as server,
    ):
        settings = {"PREFIXWATCH_ENDPOINT": server.url, "OTEL_SERVICE_NAME": "litellm"}
        options = "--behind-gateway", "--capture", folder / "behind.jsonl"
        with (
            proxy_process(folder / "log", api, *options, env=os.environ | settings) as (_, proxy),
            litellm(folder, proxy, plugin) as url,
        ):
            yield SimpleNamespace(url=url, server=server, simulator=simulator, folder=folder)


@pytest.fixture
def service(stack, request, monkeypatch):
    """Turns the hook on under a name of the test's own."""
    monkeypatch.setenv("PREFIXWATCH_ENDPOINT", stack.server.url)
    monkeypatch.setenv("OTEL_SERVICE_NAME", request.node.name)
    stack.simulator.captures.clear()
    prefixwatch.instrument(capture=stack.folder / "front.jsonl")
    yield request.node.name
    prefixwatch.uninstrument()


def settled(stack, service, sightings):
    """The service's mismatches, requests and dollars, once both sides' spans are in."""
    prefixwatch.flush()
    database = stack.server.database
    ids = [capture["response"]["headers"]["request-id"] for capture in stack.simulator.captures]
    stored = f"""
        SELECT uniqExact(span_id) FROM exchanges
        WHERE key IN (SELECT key FROM exchanges WHERE request_id IN {ids})
    """
    eventually(lambda: database.tuples(stored) == [(sightings,)])
    with STORING:
        stack.server.pipeline.settle()
    found = get(f"{stack.server.url}/api/mismatches").json()["mismatches"]
    [usage] = database.tuples(
        f"SELECT sum(requests), sum(cost_usd) FROM usage_rollup WHERE service = '{service}'"
    )
    return [mismatch for mismatch in found if mismatch["service"] == service], *usage


def cost(stack):
    return pytest.approx(totals_of(exchanges_of(stack.simulator.captures), []).cost_usd)


def converse(url, systems, stream=False, **fields):
    messages = []
    with anthropic.Anthropic(base_url=url, api_key=MASTER_KEY, max_retries=0) as client:
        for turn, system in enumerate(systems):
            messages.append({"role": "user", "content": f"Question {turn}"})
            ask = {"model": "claude", "max_tokens": 99, "system": system, "messages": messages}
            if stream:
                with client.beta.messages.stream(**ask, **fields) as events:
                    reply = events.get_final_message()
            else:
                reply = client.beta.messages.create(**ask, **fields)
            messages.append({"role": "assistant", "content": reply.content})


@pytest.mark.parametrize("stream", [False, True])
def test_a_healthy_conversation_counts_once(stack, service, stream):
    converse(stack.url, ["Be brief."] * 3, stream)
    assert settled(stack, service, sightings=6) == ([], 3, cost(stack))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("outcome", ["dropped", "rejected"])
@pytest.mark.parametrize("side", ["caller", "gateway"])
def test_the_side_that_made_the_edit_is_named(stack, service, side, outcome, stream):
    systems = ["It is 9.", "It is 10."] if side == "caller" else ["Please stamp."] * 2
    fields = {"betas": [REPORTING_BETA], "thinking": DROP_BLOCK} if outcome == "dropped" else {}
    # LiteLLM answers a binding 400 by retrying without thinking, so the caller never sees it.
    converse(stack.url, systems, stream, **fields)
    [mismatch], *usage = settled(stack, service, sightings=4 + (outcome == "rejected"))
    expected = {"outcome": outcome, "cause": "system_rerendered", "edited_by": side}
    assert expected.items() <= mismatch.items()
    assert (mismatch["model"], usage) == (MODEL, [2, cost(stack)])

    def audited():
        found = audit_files(stack.folder / "front.jsonl", stack.folder / "behind.jsonl")
        return [m for m in found.mismatches if m["incident"] == mismatch["incident"]]

    [same] = eventually(audited)
    assert expected.items() <= same.items()


def test_a_second_proxy_can_stand_for_the_hook(stack, service, tmp_path):
    prefixwatch.uninstrument()
    with proxy_process(tmp_path / "log", stack.url) as (_, front):
        converse(front, ["Please stamp."] * 2)
        [mismatch], *usage = settled(stack, service, sightings=5)
    assert (mismatch["edited_by"], usage) == ("gateway", [2, cost(stack)])


def test_an_error_counts_once(stack, service):
    stack.simulator.fail(403)
    with pytest.raises(anthropic.PermissionDeniedError):
        converse(stack.url, ["Be brief."])
    assert settled(stack, service, sightings=2) == ([], 1, 0)


def test_an_openai_format_caller_names_itself_in_a_header(stack, service):
    headers = {"Authorization": f"Bearer {MASTER_KEY}", "X-Prefixwatch-Service": service}
    messages = [{"role": "system"}]
    for system in ("It is 9.", "It is 9.", "It is 10."):
        messages[0]["content"] = system
        messages.append({"role": "user", "content": f"Question {len(messages)}"})
        body = {"model": "claude", "messages": messages}
        url = f"{stack.url}/v1/chat/completions"
        answer = urllib3.request("POST", url, json=body, headers=headers, timeout=60)
        messages += [choice["message"] for choice in answer.json().get("choices", [])]
    assert answer.status == 400
    [mismatch], *usage = settled(stack, service, sightings=3)
    assert (mismatch["cause"], mismatch["edited_by"]) == ("system_rerendered", "")
    assert usage == [3, cost(stack)]
    sent = {name for capture in stack.simulator.captures for name in capture["request"]["headers"]}
    assert "x-prefixwatch-service" not in sent
