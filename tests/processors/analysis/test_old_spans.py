"""Spans from the builder of 0.2.0, beside today's, as in a fleet that is half upgraded."""

import random
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

import msgspec
import pytest

from prefixwatch.auditing.audit import find
from prefixwatch.core.exchange import Exchange
from prefixwatch.simulator import Simulator, text
from tests.support.agents.traffic import traffic
from tests.support.simulated import Chat, tool
from tests.support.spans import exchanges_of

RELEASE = "c077e66"
BUILD = """
import sys, msgspec
from prefixwatch.core.exchange import Exchange
from tests.support.spans import exchanges_of
assert "called_tools" not in Exchange.__struct_fields__
captures = msgspec.json.decode(sys.stdin.buffer.read())
sys.stdout.buffer.write(msgspec.json.encode(exchanges_of(captures, key=sys.argv[1])))
"""


@pytest.fixture(scope="module")
def old_exchanges_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    for prefix, *paths in (["prefixwatch/", "core", "collector"], ["", "tests/support/spans.py"]):
        command = ["git", "archive", f"--prefix={prefix}", RELEASE, *paths]
        archive = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True)
        if archive.returncode:
            pytest.skip("this checkout does not have the history of 0.2.0")
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    (folder / "prefixwatch" / "__init__.py").touch()

    def build(captures, key="test key"):
        command, sent = [sys.executable, "-c", BUILD, key], msgspec.json.encode(captures)
        built = subprocess.check_output(command, input=sent, cwd=folder)
        return msgspec.json.decode(built, type=list[Exchange])

    return build


def mixed(old, new, seed=0):
    rng = random.Random(seed)
    return [rng.choice(pair) for pair in zip(old, new, strict=True)]


def verdicts(exchanges):
    return [
        (found.exchange.key, m.incident, m.outcome, m.blocks, m.cause, m.first_changed)
        for found in find(exchanges)
        for m in found.mismatches
    ]


def test_with_one_key_the_mismatches_are_the_same(old_exchanges_of):
    captures = [sent.capture for sent in traffic(range(40))]
    old, new = old_exchanges_of(captures), exchanges_of(captures)
    assert len(verdicts(new)) > 50
    assert verdicts(old) == verdicts(mixed(old, new)) == verdicts(new)


def test_with_two_keys_healthy_traffic_gets_only_the_warning(old_exchanges_of, simulator):
    for tools in ([], [tool("search")]):
        chat = Chat(simulator, betas=(), tools=tools, cache_control={"type": "ephemeral"})
        chat.body["system"] *= 200
        chat.turns(8)
    found = find(
        mixed(old_exchanges_of(simulator.captures, "other"), exchanges_of(simulator.captures))
    )
    assert {getattr(each, "kind", each) for f in found for each in f.all} == {"not_comparable"}


def agent_sdk(nonce, url="https://api.anthropic.com/v1/messages"):
    """Five turns with the Claude Agent SDK's billing line. The last edits the real prompt."""
    simulator = Simulator(record=True)
    simulator.enforced = False
    chat = Chat(simulator, model="claude-fable-5-1", betas=())
    for turn in range(5):
        billing = f"x-anthropic-billing-header: cc_version=2.1; cch={nonce(turn)};"
        chat.body["system"] = [text(billing), text("Be careful." if turn < 4 else "Be quick.")]
        assert len(chat.turn().failures) == (0 if turn < 4 else 4)
        simulator.captures[-1]["request"]["url"] = url
    return simulator.captures


def first_changes(exchanges):
    return [(blocks, path) for *_, blocks, _, path in verdicts(exchanges)]


def test_a_billing_line_is_no_edit_and_hides_none():
    assert first_changes(exchanges_of(agent_sdk("abcde".__getitem__))) == [(4, "system.1")]


def test_on_bedrock_a_billing_line_is_part_of_the_prompt():
    captures = agent_sdk(
        "abcde".__getitem__, "https://b.test/model/anthropic.claude-fable-5-1/invoke"
    )
    assert first_changes(exchanges_of(captures)) == [(n, "system.0") for n in (1, 2, 3, 4)]


def test_old_and_new_spans_agree_about_a_billing_line(old_exchanges_of):
    steady, changing = agent_sdk(lambda _: "a"), agent_sdk("abcde".__getitem__)
    old, new = old_exchanges_of(steady + changing), exchanges_of(steady + changing)
    for seed in range(8):
        assert first_changes(mixed(old[:5], new[:5], seed)) == [(4, "system.1")]
    assert first_changes([old[5], *new[6:]]) == [(4, "system.1")]
