"""Each common client, sync, async and streamed: seen once, and with `add_beta` and `recover`.

The stand-in for Bedrock refuses a request whose signature does not fit its body.
"""

import subprocess
from itertools import product

import pytest

from prefixwatch.auditing.audit import find
from prefixwatch.collector.builder import Builder
from prefixwatch.core.exchange import REPORTING_BETA
from tests.integrations.hosting import BUILD, QUIET, host
from tests.support.proxied import proxy_to
from tests.support.server import get
from tests.support.simulated import MODEL

SYSTEMS = ["It is 9.", "It is 9.", "It is 10.", "It is 10."]
MODES = [{"stream": x, "is_async": y} for x, y in product([False, True], repeat=2)]
LITELLM_MODELS = ["anthropic/", "bedrock/us.anthropic.", "bedrock/invoke/us.anthropic."]

CLIENTS = [
    (("with_clients", "crewai"), "with_boto3_and_awscrt", {}),
    *(
        (("with_litellm",), "changing_prompt", mode | {"model": prefix + MODEL})
        for prefix, mode in product(LITELLM_MODELS, MODES)
    ),
    *(
        (("with_clients", environment), "with_the_sdk", mode | {"on_bedrock": on_bedrock})
        # CrewAI holds the SDK at 0.73.
        for environment, on_bedrock, mode in product(["crewai", "frameworks"], [False, True], MODES)
    ),
    *(
        (("with_clients", "frameworks"), "with_aiobotocore", {"operation": x, "backend": backend})
        for x, backend in product(
            ["converse", "converse_stream", "invoke_model"], ["aiohttp", "httpx"]
        )
        if (x, backend) != ("converse_stream", "httpx")  # aiobotocore cannot do that
    ),
]
each_client = pytest.mark.parametrize(
    ("where", "function", "arguments"),
    CLIENTS,
    ids=["-".join(map(str, [where[-1], f, *x.values()])) for where, f, x in CLIENTS],
)


def outcomes(exchanges):
    found = find(exchanges)
    assert not any(findings.warnings for findings in found)
    mismatches = [mismatch for findings in found for mismatch in findings.mismatches]
    assert {mismatch.cause for mismatch in mismatches} == {"system_rerendered"}
    assert all(mismatch.call_site.startswith("with_") for mismatch in mismatches)
    return [mismatch.outcome for mismatch in mismatches]


@each_client
def test_each_call_is_seen_once_and_left_alone(application, where, function, arguments):
    app = application(*where)
    _, error, exchanges = app.run(function, systems=SYSTEMS, **arguments)
    assert "bound to a different conversation" in error, error
    assert len({x.key for x in exchanges}) == len(exchanges) == len(app.simulator.captures) == 3
    assert all(x.output_tokens and x.intact and x.model == MODEL for x in exchanges[:2])
    assert REPORTING_BETA not in str([capture["request"] for capture in app.simulator.captures])
    assert outcomes(exchanges) == ["rejected"]


@each_client
def test_the_beta_is_added_and_a_400_is_recovered(application, where, function, arguments):
    app, options = application(*where), {"add_beta": True, "recover": True}
    said, error, exchanges = app.run(function, options, systems=SYSTEMS, **arguments)
    assert not error, error
    assert "simulated reply" in said
    assert len(exchanges) == len(app.simulator.captures) == 5
    assert exchanges[1].transformations == 0
    assert outcomes(exchanges) == ["rejected", "dropped", "dropped"]


def test_litellm_under_the_hook_and_through_the_proxy_counts_once(application):
    app, proxied = application("with_litellm"), []
    ask = {"model": f"anthropic/{MODEL}", "systems": SYSTEMS, "stream": False, "is_async": False}
    with app.simulator.serve() as api, proxy_to(api, proxied.append) as url:
        _, _, hooked = app.run("changing_prompt", **ask, api_base=url)
    both = [*hooked, *(x for call in proxied for x in Builder("another key").build(call))]
    assert (len(both), len({exchange.key for exchange in both})) == (6, 3)
    assert outcomes(both) == ["rejected"]


def test_a_task_on_uvloop_has_the_site_that_started_it(application):
    _, error, [exchange] = application("with_clients", "crewai").run("on_uvloop")
    assert exchange.call_site.endswith("in on_uvloop.<locals>.gathers"), error


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("with_langchain", {}),
        ("with_pydantic_ai", {}),
        ("with_litellm", {"model": f"anthropic/{MODEL}", "is_async": True}),
    ],
    ids=["langchain", "pydantic-ai", "litellm"],
)
def test_from_the_call_to_a_finding_in_serve(module, arguments, server, tmp_path):
    requests = 0
    with host("frameworks", module, tmp_path, server.url) as app:
        for stream in (False, True):
            ask = arguments | {"systems": SYSTEMS[:3], "stream": stream}
            said, error, _ = app.run("changing_prompt", {"recover": True}, **ask)
            assert "simulated reply" in (said or ""), error
            requests += len(app.simulator.captures)

    server.pipeline.settle()
    found = get(f"{server.url}/api/mismatches").json()["mismatches"]
    assert {mismatch["cause"] for mismatch in found} == {"system_rerendered"}
    assert len({mismatch["incident"] for mismatch in found}) == 2
    assert all(mismatch["call_site"].startswith(f"{module}.py:") for mismatch in found)
    assert server.database.tuples("SELECT count() FROM requests") == [(requests,)]
    assert server.database.tuples("SELECT name FROM findings FINAL WHERE type = 'warning'") == []


@pytest.mark.parametrize(
    ("environment", "clients"),
    [
        ("frameworks", ["anthropic", "litellm", "botocore", "aiobotocore"]),
        ("crewai", ["anthropic"]),
    ],
)
def test_doctor_lists_them(environment, clients):
    script = "from prefixwatch.doctor.clients import *\nfor x in check_clients(): print(*x[1:3])"
    command = [BUILD / environment / "bin/python", "-c", script]
    lines = subprocess.check_output(command, env=QUIET, text=True).splitlines()
    assert {("ok", client) for client in clients} <= {tuple(line.split()[:2]) for line in lines}
    assert all(line.endswith("is watched") for line in lines)
