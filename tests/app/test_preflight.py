import json
import os
from dataclasses import replace

import pytest
from click.testing import CliRunner

from prefixwatch.cli import main
from prefixwatch.preflight import checks, cost
from tests.support.converse_front import converse_front
from tests.support.gateway import gateway

KEYS = {
    "ANTHROPIC_API_KEY": "sk-first",
    "ANTHROPIC_AUTH_TOKEN": None,
    "AWS_BEARER_TOKEN_BEDROCK": "bedrock-key",
    "PREFIXWATCH_SECOND_API_KEY": "sk-second",
}


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(checks, "PAUSE_SECONDS", 0)


def preflight(url, *options, **environment):
    arguments = ["preflight", "--base-url", url, *options]
    return CliRunner().invoke(main, arguments, env=KEYS | environment, catch_exceptions=False)


def statuses(result):
    return {check["check"]: check["status"] for check in json.loads(result.stdout)["checks"]}


def test_the_simulator_passes_and_the_cost_comes_first(simulator, simulator_url):
    result = preflight(simulator_url)
    first, *rest = result.stdout.splitlines()
    assert "Likely cost: about $0." in first
    assert sorted(line.split()[:2] for line in rest) == sorted(["PASS", c] for c in checks.CHECKS)
    assert (len(simulator.captures), result.exit_code) == (cost.REQUESTS, 0)


@pytest.mark.parametrize("enforced", [True, False])
@pytest.mark.parametrize(
    ("fault", "failing"),
    [
        (None, set()),
        ("clock in system", {"conversation"}),
        ("no tools", {"conversation"}),
        ("no beta", {"beta"}),
        ("no block_binding", {"block_binding"}),
        ("always drop_block", {"block_binding"}),
        ("no beta or block_binding", {"beta", "block_binding", "input_transformations"}),
        ("no transformations", {"input_transformations"}),
        ("no streamed transformations", {"input_transformations"}),
        ("no empty thinking in requests", {"empty_thinking"}),
        ("no empty thinking in replies", {"empty_thinking"}),
        ("no empty thinking in streamed replies", {"empty_thinking"}),
        ("no empty thinking in plain replies", {"empty_thinking"}),
        ("fresh masks", {"masking"}),
        ("only the last turn masked", {"masking"}),
        ("one model", {"model_switch"}),
        ("one account", {"second_account"}),
    ],
)
def test_each_fault_fails_its_own_check(fault, failing, enforced):
    with gateway(fault, enforced=enforced) as (url, _):
        result = preflight(url, "--json")
    found = statuses(result)
    assert set(found) == set(checks.CHECKS)
    assert {check for check, status in found.items() if status == "fail"} == failing
    assert result.exit_code == bool(failing)


@pytest.mark.parametrize(
    ("fault", "enforced", "said", "words"),
    [
        (None, True, True, "gets a 400"),
        (None, False, False, "not enforced by default"),
        ("drop_block by default", False, True, "loses its thinking"),
        ("no transformations", False, None, "does not say"),
        ("always drop_block", True, None, "it needs block_binding to pass"),
    ],
)
def test_it_says_whether_the_account_is_enforced_by_default(fault, enforced, said, words):
    with gateway(fault, enforced=enforced) as (url, _):
        report = json.loads(preflight(url, "--json").stdout)
    [detail] = [check["detail"] for check in report["checks"] if check["check"] == "enforcement"]
    assert (report["enforced_by_default"], words in detail) == (said, True)


@pytest.mark.parametrize(
    ("fault", "failing"),
    [
        (None, set()),
        ("clock in system", {"conversation"}),
        ("no beta", {"beta"}),
        ("no transformations", {"input_transformations"}),
        ("no empty thinking in requests", {"empty_thinking"}),
        ("fresh masks", {"masking"}),
    ],
)
def test_it_speaks_converse(fault, failing):
    with gateway(fault, converse_front) as (url, _):
        found = statuses(preflight(url, "--json", "--api", "converse"))
    assert {check for check, status in found.items() if status == "fail"} == failing
    assert fault or set(found.values()) == {"pass"}


def test_converse_signs_with_aws_credentials_and_sends_no_other_key():
    aws = {name: None for name in [*os.environ, *KEYS] if name.startswith("AWS_")}
    aws |= dict.fromkeys(
        ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull
    )
    aws |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "eu-west-1"}
    seen = []

    def front(respond):
        translate = converse_front(respond)
        return lambda path, headers, data: (
            seen.append(str(dict(headers))) or translate(path, headers, data)
        )

    with gateway(front=front) as (url, _):
        assert "AWS_BEARER_TOKEN_BEDROCK" in preflight(url, "--api", "converse", **aws).stderr
        aws |= {"AWS_ACCESS_KEY_ID": "AKIDFAKE", "AWS_SECRET_ACCESS_KEY": "fake"}
        assert preflight(url, "--api", "converse", **aws).exit_code == 0
    assert "/eu-west-1/bedrock/aws4_request" in seen[0]
    assert "sk-first" not in "".join(seen)


def test_foundry_is_told_that_it_lacks_the_beta():
    result = preflight("https://a.services.ai.azure.com/anthropic", "--dry-run")
    assert (result.exit_code, "Foundry lacks the beta" in result.stderr) == (2, True)


def test_what_cannot_be_checked_is_skipped(simulator_url):
    options = ["--json", "--other-model", "claude-opus-5-5"]
    found = statuses(preflight(f"{simulator_url}/v1/", *options, PREFIXWATCH_SECOND_API_KEY=None))
    assert [check for check in found if found[check] != "pass"] == [
        "model_switch",
        "second_account",
    ]


def test_a_dry_run_sends_nothing(simulator, simulator_url):
    assert "Likely cost" in preflight(simulator_url, "--dry-run").stdout
    assert simulator.captures == []


def test_a_gateway_that_cannot_be_used_is_exit_2(simulator):
    with simulator.serve() as url:
        simulator.fail(401)
        refused = preflight(url)
        keyless = preflight(url, ANTHROPIC_API_KEY=None)
    with simulator.serve() as closed:
        pass
    for result, message in [(refused, "401"), (keyless, "Set "), (preflight(closed), "not answer")]:
        assert (result.exit_code, message in result.stderr) == (2, True)
        assert "sk-first" not in result.output


def refusing(status, message, after):
    def front(respond):
        sent = []

        def answer(path, headers, data):
            sent.append(response := respond(path, headers, data))
            body = json.dumps({"type": "error", "error": {"message": message}}).encode()
            return replace(response, status=status, body=body) if len(sent) > after else response

        return answer

    return gateway(front=front)


@pytest.mark.parametrize("status", [401, 404, 504])
def test_a_later_request_that_is_not_served_blames_no_check(status):
    with refusing(status, "No", after=4) as (url, _):
        result = preflight(url)
    assert (result.exit_code, "FAIL" in result.stdout) == (2, False)
    assert str(status) in result.stderr


def test_a_key_that_the_gateway_quotes_is_not_printed():
    with refusing(401, "Invalid key: sk-first", after=0) as (url, _):
        assert "sk-first" not in preflight(url).output
