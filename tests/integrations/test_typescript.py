"""The real TypeScript SDK, through `prefixwatch proxy` to the simulator."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.proxied import proxy_process
from tests.support.server import eventually, get
from tests.support.simulated import API_KEY

HERE = Path(__file__).parent


def run_agent(url, mode):
    settings = {
        "NODE_PATH": str(HERE.parents[1] / "build/typescript/node_modules"),
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": API_KEY,
    }
    command = ["node", HERE / "typescript_agent.cjs", mode]
    return subprocess.check_output(command, env=os.environ | settings, text=True).splitlines()


@pytest.mark.parametrize("mode", ["plain", "stream"])
def test_it_gets_a_finding_and_sends_the_same(mode, server, simulator, simulator_url, tmp_path):
    environment = os.environ | {"PREFIXWATCH_ENDPOINT": server.url}
    with proxy_process(tmp_path / "log", simulator_url, env=environment) as (_, url):
        printed = run_agent(url, mode)
        [mismatch] = eventually(lambda: get(f"{server.url}/api/mismatches").json()["mismatches"])
    assert printed == ["end_turn", "end_turn", f"400 {mismatch['request_id']}"]
    expected = {"service": "node-agent", "version": "4.2", "cause": "system_rerendered"}
    assert expected.items() <= mismatch.items()

    run_agent(simulator_url, mode)
    proxied, direct = simulator.captures[0]["request"], simulator.captures[3]["request"]
    assert proxied["body"] == direct["body"]
    assert list(proxied["headers"].items()) == [
        (name, value)
        for name, value in direct["headers"].items()
        if name != "connection" and not name.startswith("x-prefixwatch-")
    ]
