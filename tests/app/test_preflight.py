import json

import pytest
from click.testing import CliRunner

from prefixwatch.cli import main
from prefixwatch.preflight import checks, cost
from tests.support.gateway import gateway

KEYS = {
    "ANTHROPIC_API_KEY": "sk-first",
    "ANTHROPIC_AUTH_TOKEN": None,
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
