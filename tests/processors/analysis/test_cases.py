"""Situations from public bug reports, and ones that span several requests or replicas."""

import copy
import json
import re
from unittest.mock import Mock

import anthropic
import msgspec
import pytest
from msgspec.structs import replace

from prefixwatch.auditing.audit import find
from prefixwatch.core.models import load_rules
from prefixwatch.processors.analysis.binding import edited
from prefixwatch.processors.analysis.driver import analyse
from prefixwatch.processors.analysis.lookup.model_rules import can_read, runs_check
from prefixwatch.processors.analysis.lookup.pool import MemoryPool
from prefixwatch.processors.analysis.side_by_side import side_by_side
from prefixwatch.simulator import REPORTING_BETA, text, thinking
from prefixwatch.text.findings import mismatch_lines
from tests.support.agents.edit_table import assistant, user
from tests.support.findings import audited
from tests.support.server import feed
from tests.support.simulated import DROP_BLOCK, MODEL, Chat, tool
from tests.support.spans import exchanges_of


def mismatches(exchanges):
    return [m for found in analyse(exchanges, MemoryPool(exchanges)) for m in found.mismatches]


def edited_once(simulator):
    chat = Chat(simulator).turns(1)
    chat.body["system"] = "New"
    chat.turn()
    return simulator.captures


def test_a_client_summary_is_one_incident_however_long_it_lasts(simulator):
    chat = Chat(simulator).turns(3)
    chat.messages[:4] = [user("Summary")]
    chat.turns(3)
    found = audited(simulator).mismatches
    assert [m["cause"] for m in found] == ["tail_kept"] * 3
    assert len({m["incident"] for m in found}) == 1


def test_a_window_that_stops_sliding_over_equal_turns_is_still_a_truncation(simulator):
    chat = Chat(simulator).turns(4)
    for _ in range(6):
        del chat.messages[:2]
        chat.turn()
    chat.turn()
    assert [m["cause"] for m in audited(simulator).mismatches] == ["rolling_truncation"] * 7


@pytest.mark.parametrize("fields", [{}, {"model": "claude-fable-5-1", "betas": ()}])
def test_a_new_edit_in_a_broken_conversation_is_named_on_its_turn(simulator, fields):
    simulator.enforced = False
    chat = Chat(simulator, **fields).turns(1)
    chat.body["system"] = "New"
    chat.turns(2)
    chat.messages[4] = user("Reworded")
    chat.turns(2)
    found = audited(simulator).mismatches
    old, new = ("system_rerendered", 1), ("message_edited", 3)
    assert [(m["cause"], m["producer_line"]) for m in found] == [old, old, new, old]
    assert len({m["incident"] for m in found}) == 1
    exchanges = exchanges_of(simulator.captures)
    rows = side_by_side(exchanges[3], mismatches(exchanges)[2], MemoryPool(exchanges))
    assert [row.replayed.path for row in rows if row.first_change] == ["messages.4.content.0"]


def test_a_summary_that_is_made_again_in_the_same_words_is_no_new_fault(simulator):
    chat = Chat(simulator).turns(6)
    for _ in range(2):
        chat.messages[:5] = [user("Summary")]
        chat.turn()
    assert {m["cause"] for m in audited(simulator).mismatches} == {"tail_kept"}


def test_a_long_compacted_conversation_is_not_compared_block_by_block(simulator, monkeypatch):
    simulator.enforced = False
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "So far"}]}
    chat = Chat(simulator, model="claude-fable-5-1", betas=(), messages=[user("Hi"), summary])
    chat.turns(12)
    for turn in range(40):
        chat.messages[-2] = user(f"Reworded {turn}")
        failures = chat.turn().failures
    exchanges, compare = exchanges_of(simulator.captures), Mock(wraps=edited.content_changes)
    monkeypatch.setattr(edited, "content_changes", compare)
    [mismatch] = analyse(exchanges[-1:], MemoryPool(exchanges))[0].mismatches
    assert (mismatch.block_path, mismatch.blocks) == (failures[0].path, 40)
    assert compare.call_count < 10


def test_a_second_summary_with_the_same_acknowledgement(simulator):
    chat = Chat(simulator, messages=[user("Summary one"), assistant("Understood.")]).turns(3)
    chat.messages[:6] = [user("Summary two"), assistant("Understood.")]
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert (mismatch["cause"], mismatch["changes"]) == ("tail_kept", ["messages.0"])


def test_a_system_message_merged_into_a_system_string(simulator):
    chat = Chat(simulator)
    chat.ask()
    chat.messages.append({"role": "system", "content": "The user is on a phone."})
    chat.send()
    chat.body["system"] += "\n\n" + chat.messages.pop(1)["content"]
    chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert [(edit["path"], edit["cause"]) for edit in mismatch["edits"]] == [
        ("system", "system_message_hoisted"),
        ("messages.1", "system_message_hoisted"),
    ]


def test_shared_openings_forks_rewinds_and_side_requests(simulator):
    simulator.enforced = False
    chats = [Chat(simulator, model="claude-fable-5-1", betas=()) for _ in range(20)]
    for number, chat in enumerate(chats):
        chat.turn("Hello", [thinking(), text("OK")][number % 2 :])
    for chat in chats:
        chat.turns(2)
        fork = copy.copy(chat)
        fork.body = copy.deepcopy(chat.body)
        fork.turn("Give this chat a title.")
        del chat.messages[-2:]
        chat.ask("Let me put it another way.")
        chat.post(path="/v1/messages/count_tokens")
        chat.send()
    result = audited(simulator)
    assert (result.mismatches, result.warnings) == ([], [])


def test_a_400_retried_with_drop_block_is_one_incident(simulator):
    chat = Chat(simulator, betas=()).turns(2)
    chat.body["system"] = "New"
    chat.turn()
    chat.betas, chat.body["thinking"] = [REPORTING_BETA], DROP_BLOCK
    chat.send()
    rejected, dropped = audited(simulator).mismatches
    assert (rejected["outcome"], dropped["outcome"]) == ("rejected", "dropped")
    assert rejected["incident"] == dropped["incident"]
    assert (dropped["cause"], dropped["producer_line"]) == ("system_rerendered", 1)


def test_a_producer_that_arrives_last_fills_in_the_cause(simulator, pipeline, database):
    producer, failing = edited_once(simulator)
    query = "SELECT cause, incident, producer_version FROM mismatches"
    feed(pipeline, exchanges_of([failing], service="b", version="2"))
    [early] = database.rows(query)
    assert early["cause"] == "producer_unseen"
    feed(pipeline, exchanges_of([producer], service="a", version="1"))
    assert database.rows(query) == [early | {"cause": "system_rerendered", "producer_version": "1"}]


def test_the_pipeline_agrees_with_audit_where_the_api_is_silent(simulator, pipeline, database):
    """Each conversation has one sign of trouble, which the triage in SQL must not pass over."""
    moved = Chat(simulator, betas=()).turns(1)
    moved.api_key = "sk-ant-another"
    moved.turns(2)
    Chat(simulator, betas=(), tools=[tool("search")]).turns(2)
    refusal = {
        "error": {"message": "messages.1: `tool_use` ids found without `tool_result` blocks"}
    }
    simulator.captures[-1]["response"] |= {"status": 400, "body": refusal}
    sliding = Chat(simulator, system="Be careful. " * 300, cache_control={"type": "ephemeral"})
    for turn in range(3):
        del sliding.messages[:-2]
        sliding.turn(f"Question {turn}", [text(f"This is the answer to question {turn}. " * 3)])
    Chat(simulator, betas=()).turns(2)
    *captures, other_key = simulator.captures
    exchanges = exchanges_of(captures) + exchanges_of([other_key], key="another")

    feed(pipeline, exchanges[1::2], exchanges[::2])
    audit = {
        (f.exchange.key, msgspec.json.encode(x).decode()) for f in find(exchanges) for x in f.all
    }
    views = ("mismatches", "warnings", "cache_misses")
    assert {row for v in views for row in database.tuples(f"SELECT key, finding FROM {v}")} == audit
    names = {(found := json.loads(each))["cause"] or found["kind"] for _, each in audit}
    assert names == {
        "organization_switched",
        "tool_result_missing",
        "prefix_edited",
        "not_comparable",
    }


def test_replicas_with_different_keys_link_but_do_not_compare(simulator):
    producer, failing = edited_once(simulator)
    [mismatch] = mismatches(exchanges_of([producer], key="a") + exchanges_of([failing], key="b"))
    assert (mismatch.cause, mismatch.first_changed) == ("not_comparable", None)
    assert mismatch.producer_request_id == producer["response"]["headers"]["request-id"]


@pytest.mark.parametrize("tools", [[], [tool("search")]])
def test_replicas_that_cannot_be_compared_are_never_an_all_clear(simulator, tools):
    simulator.enforced = False
    chat = Chat(simulator, model="claude-fable-5-1", betas=(), tools=tools).turns(1)
    chat.body["system"] = "New"
    chat.turns(2)
    first, *rest = simulator.captures
    [found] = find(exchanges_of([first], key="a") + exchanges_of(rest, key="b"))
    assert (found.mismatches, [w.kind for w in found.warnings]) == ([], ["not_comparable"])


def test_truncated_fingerprints_are_never_an_all_clear(simulator):
    simulator.enforced = False
    chat = Chat(simulator, model="claude-fable-5-1", betas=()).turns(2)
    chat.body["system"] = "New"
    chat.turn()
    [found] = find([replace(e, messages=e.messages[:10]) for e in exchanges_of(simulator.captures)])
    [warning] = found.warnings
    assert (warning.kind, "truncated" in warning.detail) == ("not_comparable", True)


@pytest.mark.parametrize("named", ["messages.1.content.0", "messages.5.content.0", "messages.9"])
@pytest.mark.parametrize("model", [MODEL, "an-alias"])
def test_a_400_that_counts_blocks_differently_still_names_the_edit(simulator, named, model):
    chat = Chat(simulator, betas=()).turns(3)
    chat.messages[2] = user("Reworded")
    assert chat.turn().status == 400
    captures = json.dumps(simulator.captures).replace("messages.3.content.0:", f"{named}:")
    [mismatch] = mismatches(exchanges_of(json.loads(captures.replace(MODEL, model))))
    assert (mismatch.cause, mismatch.first_changed) == ("message_edited", "messages.2.content.0")


def test_a_finding_names_the_tool_and_the_code(simulator):
    chat = Chat(simulator, tools=[tool("lookup")], cache_control={"type": "ephemeral"})
    chat.body["system"] *= 200
    chat.turns(2)
    chat.messages[2]["content"][0]["content"] = "[cleared]"
    chat.turn()
    *earlier, last = simulator.captures
    code = {"call_site": "app.py:9 in turn", "framework": "homemade 1.0"}
    [found] = find(
        exchanges_of(earlier, call_site="app.py:3 in begin") + exchanges_of([last], **code)
    )
    assert [(f.call_site, f.framework, f.producer_call_site) for f in found.all] == [
        (*code.values(), "app.py:3 in begin")
    ] * 2
    found.mismatches[0].made_by = "Trimmer"
    shown = "\n".join(mismatch_lines(found.mismatches[0]))
    assert re.search(r"tool_results_rewritten: the result of `lookup`, \d+ -> \d+ bytes", shown)
    assert "made by       Trimmer (homemade 1.0), called from app.py:9 in turn" in shown


def test_a_reason_from_the_future_passes_through(simulator):
    captures = json.dumps(edited_once(simulator)).replace("prefix_binding", "region_binding")
    [mismatch] = mismatches(exchanges_of(json.loads(captures)))
    assert mismatch.reason == "region_binding_mismatch"
    assert mismatch.reason in mismatch.fix


def test_thinking_without_a_signature_links_to_nothing(simulator):
    simulator.enforced = False
    for system in ("One", "Two"):
        Chat(simulator, model="claude-fable-5-1", betas=(), system=system).turns(3)
    for capture in simulator.captures:
        for turn in [*capture["request"]["body"]["messages"], capture["response"]["body"]]:
            for block in turn["content"]:
                block.pop("signature", None)
    result = audited(simulator)
    assert (result.mismatches, result.warnings) == ([], [])


def test_the_tool_runners_threads(simulator, claude):
    @anthropic.beta_tool
    def weather(city: str) -> str:
        """Look up the weather."""
        return "Sunny"

    request = {"model": MODEL, "max_tokens": 100, "system": "Be brief.", "tools": [weather]}
    claude.beta.messages.tool_runner(**request, messages=[user("Hi")]).until_done()
    assert "system" not in simulator.captures[1]["request"]["body"]
    result = audited(simulator)
    assert (result.mismatches, result.warnings, result.cache_misses) == ([], [], [])


def test_a_user_adds_a_model(simulator, tmp_path, monkeypatch, request):
    for cached in (load_rules, runs_check, can_read):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)
    path = tmp_path / "models.toml"
    path.write_text('checked = ["claude-next-*"]')
    monkeypatch.setenv("PREFIXWATCH_MODELS", str(path))
    for model in ("claude-next-1", "claude-unknown-1"):
        chat = Chat(simulator, model=model, betas=()).turns(1)
        chat.body["system"] = "New"
        chat.turn()
    [mismatch] = audited(simulator).mismatches
    assert (mismatch["model"], mismatch["outcome"]) == ("claude-next-1", "unreported")


def test_reminders_that_move_to_each_new_turn_are_stripped_not_reordered(simulator):
    reminder = text("<reminder>Keep the to-do list current.</reminder>")
    policy = {"role": "system", "content": "The user is on a phone."}
    chat = Chat(simulator, messages=[user("One"), policy])
    chat.messages[0]["content"].append(reminder)
    chat.send()
    chat.ask([text("Two"), chat.messages[0]["content"].pop()])
    chat.messages.append(chat.messages.pop(1))
    chat.send()
    [mismatch] = audited(simulator).mismatches
    assert {edit["cause"] for edit in mismatch["edits"]} == {"reminder_stripped"}
