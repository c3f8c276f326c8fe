"""The hook, with recovery, under real LangChain and Pydantic AI."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.server import get
from tests.support.simulated import API_KEY

HERE = Path(__file__).parent


@pytest.mark.parametrize("mode", ["plain", "stream"])
@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai"])
def test_only_the_changed_prompt_is_found(framework, mode, server, simulator, simulator_url):
    settings = {
        "PREFIXWATCH_ENDPOINT": server.url,
        "ANTHROPIC_BASE_URL": simulator_url,
        "ANTHROPIC_API_KEY": API_KEY,
        "LANGSMITH_TRACING": "false",
    }
    command = [HERE.parents[1] / "build/frameworks/bin/python", HERE / "framework_agent.py"]
    command += [framework, mode, "It is 9.", "It is 9.", "It is 10."]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert run.stdout.count("simulated reply") == 3, run.stderr

    server.pipeline.settle()
    found = get(f"{server.url}/api/mismatches").json()["mismatches"]
    late = {capture["response"]["headers"]["request-id"] for capture in simulator.captures[4:]}
    assert {mismatch["request_id"] for mismatch in found} == late != set()
    assert {mismatch["cause"] for mismatch in found} == {"system_rerendered"}
    assert len({mismatch["incident"] for mismatch in found}) == 1
    assert server.database.tuples("SELECT count() FROM requests") == [(len(simulator.captures),)]
    assert server.database.tuples("SELECT name FROM findings FINAL WHERE type = 'warning'") == []
