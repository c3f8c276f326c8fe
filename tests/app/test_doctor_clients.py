from importlib.metadata import version

import botocore.endpoint
import pytest

from prefixwatch.doctor import clients


def verdicts():
    return {check.found: check.verdict for check in clients.check_clients()}


def test_each_installed_client_is_listed():
    found = verdicts()
    assert found[f"anthropic {version('anthropic')} is watched"] == "ok"
    assert found[f"botocore {version('botocore')} is watched"] == "ok"


def test_a_client_that_changed_under_the_hook_fails(monkeypatch, caplog):
    monkeypatch.delattr(botocore.endpoint.Endpoint, "_send")
    assert verdicts()[f"botocore {version('botocore')} is not watched"] == "fail"
    assert "does not know this version of botocore" in caplog.text


@pytest.mark.parametrize(
    ("installed", "said"),
    [
        ({}, "no Claude client"),
        ({"anthropic": "0.40.0"}, "untested"),
        ({"claude-agent-sdk": "1.0"}, "claude-agent-sdk 1.0 is not watched"),
    ],
)
def test_what_may_go_unseen_is_a_warning(monkeypatch, installed, said):
    monkeypatch.setattr(clients, "_version", lambda name: installed.get(name, ""))
    [(found, verdict)] = verdicts().items()
    assert (said in found, verdict) == (True, "warn")
