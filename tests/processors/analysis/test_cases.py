"""Situations from public bug reports, and ones that span several requests or replicas."""

import copy
import json

import anthropic

from prefixwatch.processors.analysis.driver import analyse
from prefixwatch.processors.analysis.lookup.model_rules import can_read, load_rules, runs_check
from prefixwatch.processors.analysis.lookup.pool import MemoryPool
from prefixwatch.simulator import REPORTING_BETA, text, thinking
from tests.support.agents.edit_table import assistant, user
from tests.support.findings import audited
from tests.support.server import feed
from tests.support.simulated import DROP_BLOCK, MODEL, Chat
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


def test_replicas_with_different_keys_link_but_do_not_compare(simulator):
    producer, failing = edited_once(simulator)
    [mismatch] = mismatches(exchanges_of([producer], key="a") + exchanges_of([failing], key="b"))
    assert (mismatch.cause, mismatch.first_changed) == ("not_comparable", None)
    assert mismatch.producer_request_id == producer["response"]["headers"]["request-id"]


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
