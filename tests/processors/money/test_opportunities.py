"""What `audit` says of opportunities. test_advice.py checks that their dollars come true."""

import json
import random
from itertools import pairwise

import pytest

from prefixwatch.auditing.money import Money
from prefixwatch.processors.analysis.cache import sampling
from prefixwatch.simulator import Reply, text, thinking
from tests.support.findings import audit_files, audited, run_audit, write_captures
from tests.support.money import CACHE, HANDBOOK, Traffic, usage
from tests.support.spans import exchanges_of
from tests.support.spenders import Agent, cold_bursts, never_cached, scheduled_job

ONE_HOUR = CACHE | {"ttl": "1h"}
MARKED = [text(HANDBOOK) | {"cache_control": CACHE}]


@pytest.fixture
def traffic():
    return Traffic()


def ask_once_each(traffic, count, **fields):
    for number in range(count):
        chat = traffic.session(**{"system": MARKED, "cache_control": None} | fields)
        chat.turn(f"Question {number}", [text(f"Answer {number}")])


def test_a_line_has_its_pace_its_example_and_the_exact_change(traffic, tmp_path):
    ask_once_each(traffic, 25, system=HANDBOOK, pause=200)
    path = write_captures(tmp_path / "c.jsonl", traffic.captures)
    found = audit_files(path)
    [line], [opportunity] = found.savings, found.opportunities
    assert line["fix"].startswith("Put `cache_control` on `system.0` (send that string as a list")
    assert line["monthly_usd"] == pytest.approx(line["saving_usd"] * 30)
    assert line["pace_days"] == 1
    example = traffic.captures[opportunity["line"] - 1]
    assert example["response"]["headers"]["request-id"] == line["request_id"]
    assert found.totals["avoidable_usd"] == line["saving_usd"]
    assert found.totals["reachable_hit_rate"] == pytest.approx(24 / 25, abs=0.01)
    output = run_audit(path).stdout
    assert f"avoidable: ${line['saving_usd']:.2f}" in output
    assert "if this much traffic comes every day" in output


def test_expired_turns_count_once_and_promise_only_what_an_hour_saves(traffic):
    traffic.session(pause=600).turns(6)
    found = audited(traffic.simulator)
    [line] = found.savings
    assert (line["kind"], len(found.cache_misses)) == ("ttl_too_short", 5)
    assert 0 < line["saving_usd"] < found.totals["wasted_usd"] == found.totals["avoidable_usd"]
    assert found.opportunities[0]["includes_waste_usd"] == line["saving_usd"]


def test_an_edit_is_never_answered_by_giving_up_the_cache(traffic):
    for number in range(6):
        chat = traffic.session(system=MARKED)
        for turn in range(3):
            chat.body["tools"][0]["description"] = f"As of {number}.{turn}"
            chat.turn(f"Question {number}")
    assert [line["kind"] for line in audited(traffic.simulator).savings] == ["prefix_edited"]


def test_a_cache_that_others_keep_warm_is_left_alone(traffic):
    ask_once_each(traffic, 40, pause=200)
    del traffic.captures[::2]
    assert audited(traffic.simulator).opportunities == []


def test_a_fifth_breakpoint_is_advised_only_with_room_made_for_it(traffic):
    parts = [text(f"Part {n}. {HANDBOOK[:3000]}") | {"cache_control": CACHE} for n in range(4)]
    chat = traffic.session(system=parts, cache_control=None)
    for _ in range(5):
        chat.turn(HANDBOOK, [text("Read it.")])
    [line] = audited(traffic.simulator).savings
    assert line["fix"].startswith("To free a slot, remove `cache_control` from `system.0`.")


@pytest.mark.parametrize("cached", [True, False])
def test_call_sites_that_share_conversations_get_one_plan(traffic, cached):
    """Alone, the site that sends first turns would seem never to read what it writes."""
    for number in range(6):
        chat = traffic.session(system=None, tools=None, cache_control=CACHE if cached else None)
        chat.turn(f"Document {number}. {HANDBOOK}")
        chat.turns(2)
    exchanges = exchanges_of(traffic.captures)
    for exchange in exchanges:
        exchange.call_site = "bot.py:9 in loop" if exchange.previous_link else "bot.py:2 in start"
    lines = [(line.kind, line.call_site) for line in Money(exchanges, []).savings]
    assert lines == [("no_breakpoint", "bot.py:2 in start and bot.py:9 in loop")] * (not cached)


def test_a_call_that_only_warms_the_cache_keeps_its_breakpoint(traffic):
    exchanges = []
    for number in range(6):
        traffic.captures.clear()
        ask_once_each(traffic, 3, system=[MARKED[0] | {"text": f"Day {number}. {HANDBOOK}"}])
        warm, *asked = traffic.captures
        exchanges += exchanges_of([warm], call_site="warm.py:1 in warm")
        exchanges += exchanges_of(asked, call_site="bot.py:2 in ask")
    assert "writes_never_read" not in [line.kind for line in Money(exchanges, []).savings]


def test_failed_requests_are_no_opportunity(traffic):
    chat = traffic.session().turns(1)
    del chat.body["max_tokens"]
    for _ in range(9):
        assert chat.turn("Again").status == 400
    assert audited(traffic.simulator).opportunities == []


def test_without_times_nothing_is_promised_across_conversations(traffic):
    ask_once_each(traffic, 10, system=HANDBOOK)
    for capture in traffic.captures:
        del capture["time"]
    assert audited(traffic.simulator).opportunities == []


def test_a_conversation_resumed_after_hours_shows_its_cost_and_saves_nothing(traffic):
    chat = traffic.session(cache_control=ONE_HOUR).turns(2)
    cached = sum(exchange.cache_write_1h_tokens for exchange in exchanges_of(traffic.captures))
    chat.pause = 7 * 3600
    chat.turn()
    found = audited(traffic.simulator)
    [line] = [each for each in found.opportunities if each["kind"] == "resumed_cold"]
    assert (line["line"], line["tokens"], line["saving_usd"]) == (3, cached, 0)
    assert line["cost_usd"] == pytest.approx(cached * (16 - 0.2) / 1e6)
    assert found.cache_misses == []


def test_dropped_thinking_is_set_beside_healthy_turns(traffic):
    chat = traffic.session(tools=None)
    for output in (10, 100, 200):
        chat.turn(reply=Reply([thinking(), text("Yes")], usage={"output_tokens": output}))
    chat.body["system"] += " Be brief."
    chat.turn(reply=Reply([thinking(), text("Yes")], usage={"output_tokens": 900}))
    [seen] = audited(traffic.simulator).dropped_thinking
    assert (seen["turns"], seen["output_tokens"]) == (1, 900)
    assert (seen["healthy_turns"], seen["healthy_output_tokens"]) == (2, 150)


def test_unpriced_waste_never_reads_as_nothing(traffic, tmp_path):
    chat = traffic.session(model="claude-opus-9").turns(1)
    chat.body["tools"].reverse()
    chat.turn()
    path = write_captures(tmp_path / "c.jsonl", traffic.captures)
    assert "cost: no price, wasted: no price, avoidable: no price" in run_audit(path).stdout
    traffic.session().turn(reply=Reply(usage=usage(1_000_000)))
    assert (
        "cost: $8.00, wasted: no price" in run_audit(write_captures(path, traffic.captures)).stdout
    )


def test_requests_with_no_response_are_always_counted(traffic, tmp_path):
    traffic.session().turns(2)
    path = write_captures(tmp_path / "c.jsonl", traffic.captures)
    assert "with no response: 0" in run_audit(path).stdout
    del traffic.captures[1]["response"]
    assert audit_files(write_captures(path, traffic.captures)).unanswered_requests == 1
    assert "with no response: 1" in run_audit(path).stdout


@pytest.mark.parametrize("fault", [never_cached, cold_bursts, scheduled_job])
def test_a_sample_is_within_its_stated_error(fault, monkeypatch):
    """Sampling thins out the traffic, which must not make a shared prefix look colder or warmer."""
    agent = Agent.random(1)
    agent.turns, agent.turn_tokens, agent.marks = (1, 1), (20, 60), {"system": "5m"}
    fault(agent, random.Random(1))
    agent.conversations = 240
    exchanges = exchanges_of(agent.run())
    [whole] = Money(exchanges, []).savings
    monkeypatch.setattr(sampling, "SAMPLE_REQUESTS", 40)
    monkeypatch.setattr(sampling, "LEAST_REQUESTS", 40)
    [sampled] = Money(exchanges, []).savings
    assert (sampled.kind, whole.error_usd) == (whole.kind, 0)
    assert abs(sampled.saving_usd - whole.saving_usd) <= sampled.error_usd < whole.saving_usd / 4


def test_real_recordings_are_promised_only_what_their_usage_allows(recordings):
    """Those that cache get no advice. For the rest, each turn would read the prompt before it."""
    promised = 0
    for path in sorted(recordings.glob("*.jsonl")):
        found = audit_files(path)
        if not found.totals["avoidable_usd"]:
            continue
        promised += 1
        assert found.totals["cache_hit_rate"] == 0, path
        prompts = [used["input_tokens"] for used in usages(path)]
        assert all(512 <= before < after for before, after in pairwise(prompts)), path
        assert found.opportunities[0]["tokens"] == pytest.approx(sum(prompts[:-1]), rel=0.01)
    assert promised <= 3


def usages(path):
    responses = (json.loads(line)["response"]["body"] for line in path.read_text().splitlines())
    return [(json.loads(body) if isinstance(body, str) else body)["usage"] for body in responses]


def test_audit_says_how_much_it_could_not_replay(traffic, tmp_path):
    ask_once_each(traffic, 4, system=HANDBOOK)
    path = write_captures(tmp_path / "c.jsonl", traffic.captures)
    assert "Opportunities cover" not in run_audit(path).stdout
    for capture in traffic.captures[1:]:
        capture["response"]["body"]["usage"]["server_tool_use"] = {"web_search_requests": 1}
    write_captures(path, traffic.captures)
    assert audit_files(path).replayed_share == pytest.approx(0.25)
    assert "Opportunities cover 25% of the prompt tokens" in run_audit(path).stdout


@pytest.mark.parametrize("order", [1, -1])
def test_an_opportunity_seen_on_both_sides_of_a_gateway_is_the_callers(traffic, order):
    ask_once_each(traffic, 6, system=HANDBOOK)
    front = exchanges_of(traffic.captures, "one", "support", call_site="bot.py:2 in ask")
    behind = exchanges_of(traffic.captures, "two", "gateway", behind_gateway=True)
    [alone] = Money(front, []).savings
    assert (alone.service, alone.call_site) == ("support", "bot.py:2 in ask")
    assert Money((front + behind)[::order], []).savings == [alone]
