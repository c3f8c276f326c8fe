"""Random agents, judged as a test's calls are and from their requests alone."""

import json

from prefixwatch.auditing.audit import Audit
from prefixwatch.collector.captures.layouts.known import read_call
from prefixwatch.collector.captures.position import Position
from prefixwatch.core.findings import PREFIX_MISMATCH
from prefixwatch.testing.judge import is_fatal, judge
from tests.support.agents import traffic


def calls(captures):
    encoded = (json.dumps(capture).encode() for capture in captures)
    return {Position(f"call {n}", 0): read_call(data) for n, data in enumerate(encoded)}


def fails(sent):
    return any(map(is_fatal, judge(calls(request.capture for request in sent)).findings))


def test_agents_with_no_bug_raise_no_alarm(monkeypatch):
    agent = traffic.Agent
    monkeypatch.setattr(traffic, "Agent", lambda buggy, **fields: agent(buggy=False, **fields))
    for number in range(100):
        sent = traffic.conversation(number)
        assert not fails(sent), number
        requests = calls({"request": request.capture["request"]} for request in sent)
        assert not Audit.of(requests.items()).failed, number


def test_each_conversation_that_breaks_binding_fails():
    broken = [
        sent
        for sent in map(traffic.conversation, range(100))
        if any(PREFIX_MISMATCH in x.mismatches or "latent_mismatch" in x.warnings for x in sent)
    ]
    assert len(broken) > 30
    assert all(map(fails, broken))
