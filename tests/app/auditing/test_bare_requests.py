"""Captures with no responses, judged by what the simulator said of the same requests."""

import copy
import json
import random

import pytest

from prefixwatch.core.findings import PREFIX_MISMATCH
from tests.support.findings import audit_files, run_audit, write_captures
from tests.support.saved import bare, broken_traffic
from tests.support.simulated import Chat, tool
from tests.test_recordings import healthy

FABLE, OPUS = "claude-fable-5-1", "claude-opus-5-5"  # only the first reads the other's thinking


def summary(found):
    fields = ("line", "block_path", "blocks", "cause", "first_changed", "incident")
    return [[mismatch[name] for name in fields] for mismatch in found.mismatches]


def edit_system(chat):
    chat.body["system"] = "Another prompt."


def truncate(chat):
    del chat.messages[:4]


def trim_result(chat):
    chat.messages[2]["content"][0]["content"] = "[cleared]"


def remove_middle_thinking(chat):
    del chat.messages[3]["content"][0]


def remove_oldest_thinking(chat):
    del chat.messages[1]["content"][0]


def move_breakpoint(chat):
    chat.messages[2]["content"][0]["cache_control"] = {"type": "ephemeral"}


def rewind(chat):
    del chat.messages[4:]
    chat.turn("Something else")


@pytest.mark.parametrize(
    "edit",
    [
        *(edit_system, truncate, trim_result, remove_middle_thinking),
        *(remove_oldest_thinking, move_breakpoint, rewind),
    ],
)
def test_bare_bodies_give_the_first_finding_that_responses_give(simulator, tmp_path, edit):
    chat = Chat(simulator, tools=[tool("search")]).turns(6)
    edit(chat)
    chat.turns(3)
    whole = audit_files(write_captures(tmp_path / "whole", simulator.captures))
    found = audit_files(write_captures(tmp_path / "bare", bare(simulator.captures)))
    # The newest block is first seen after the edit, so only it cannot be judged.
    assert [row[:2] + row[3:] for row in summary(found)] == [
        row[:2] + row[3:] for row in summary(whole)
    ]
    assert {mismatch["outcome"] for mismatch in found.mismatches} <= {"unreported"}
    assert (found.exit_code, found.warnings) == (whole.exit_code, [])
    assert found.totals["requests"] == len(simulator.captures)


@pytest.mark.parametrize("away", [1, 2])
@pytest.mark.parametrize("back", [False, True])
@pytest.mark.parametrize("before", [1, 3])
@pytest.mark.parametrize("models", [(FABLE, OPUS), (OPUS, FABLE)])
def test_an_edit_after_a_model_switch(simulator, tmp_path, models, before, away, back):
    chat = Chat(simulator, model=models[0]).turns(before)
    chat.body["model"] = models[1]
    chat.turns(away)
    chat.body["model"] = models[not back]
    edit_system(chat)
    chat.turns(3)
    whole = audit_files(write_captures(tmp_path / "whole", simulator.captures))
    found = audit_files(write_captures(tmp_path / "bare", bare(simulator.captures)))
    # The newest block is first seen after the edit, so only it cannot be judged.
    newest = f"messages.{2 * (before + away) - 1}.content.0"
    assert edited(found) == [place for place in edited(whole) if place[1] != newest]


def edited(found):
    return [
        (m["line"], m["block_path"]) for m in found.mismatches if m["reason"] == PREFIX_MISMATCH
    ]


def test_time_comes_before_file_order(tmp_path):
    captures = [{"time": c["time"], "request": c["request"]} for c in broken_traffic()]
    path = write_captures(tmp_path / "bare", captures[::-1])
    assert [mismatch["line"] for mismatch in audit_files(path).mismatches] == [3, 2, 1]
    assert "+Today is Tuesday." in run_audit(path).stdout


def test_files_in_a_folder_are_ordered_by_their_numbers(tmp_path):
    for number, body in enumerate(bare(broken_traffic()), 7):
        (tmp_path / f"request-{number}.json").write_text(json.dumps(body, indent=2))
    [first, *_] = audit_files(tmp_path).mismatches
    assert first["file"].endswith("request-10.json")
    assert first["producer_file"].endswith("request-8.json")


@pytest.mark.parametrize("seed", range(12))
def test_a_pool_may_mix_both_kinds(tmp_path, seed):
    captures, chance = copy.deepcopy(broken_traffic()), random.Random(seed)
    for capture in chance.sample(captures, 3):
        del capture["response"]
    found = audit_files(write_captures(tmp_path / "mixed", captures))
    assert [mismatch["line"] for mismatch in found.mismatches] == [4, 5, 6]
    assert {mismatch["cause"] for mismatch in found.mismatches} == {"system_rerendered"}


def test_an_edit_on_a_model_that_does_not_check_is_a_warning(simulator, tmp_path):
    chat = Chat(simulator, model="claude-opus-5", betas=()).turns(3)
    edit_system(chat)
    chat.turns(3)
    found = audit_files(write_captures(tmp_path / "bare", bare(simulator.captures)))
    assert [(w["kind"], w["line"]) for w in found.warnings] == [("latent_mismatch", 4)]
    assert found.exit_code == 0


def test_real_traffic_without_its_responses_raises_no_false_alarm(recordings, tmp_path):
    for path in healthy(recordings):
        captures = [json.loads(line) for line in path.read_bytes().splitlines()]
        write_captures(tmp_path / path.name, [{"request": x["request"]} for x in captures])
    found = audit_files(tmp_path)
    assert (found.mismatches, found.warnings, found.exit_code) == ([], [], 0)
