"""The simulator's cache is the judge: each miss here is one that it produced."""

import pytest

from prefixwatch.core.findings import CacheMiss, Mismatch
from prefixwatch.processors.advice.cache_fixes import MISS_FIXES
from prefixwatch.processors.analysis.cache.misses import mismatch_behind
from prefixwatch.simulator import Account, Reply, Simulator, text, thinking, tool_use
from tests.support.findings import audit_files, audited, run_audit, write_captures
from tests.support.money import CACHE, HANDBOOK, Traffic, usage
from tests.support.server import feed
from tests.support.spans import exchanges_of

IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
SEARCH = [
    {"type": "server_tool_use", "name": "web_search", "input": {}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
    text("Found it"),
]


@pytest.fixture
def traffic():
    return Traffic()


def misses(traffic):
    return audited(traffic.simulator).cache_misses


def ttl_expired(chat):
    chat.pause = 301


def ttl_downgraded(chat):
    """As a client sees it behind a gateway that takes `ttl` out."""
    for capture in chat.simulator.captures:
        capture["request"]["body"]["cache_control"] = CACHE | {"ttl": "1h"}
    chat.pause = 301


def model_switched(chat):
    chat.body["model"] = "claude-mythos-5-2"


def cheaper_model(chat):
    chat.body["model"] = "claude-haiku-5-5"


def workspace_switched(chat):
    chat.api_key = "other"


def prefix_edited(chat):
    chat.body["system"] = HANDBOOK.replace("Rule 1:", "Rule 9:")
    return {"first_changed": "system", "edit": "system_rerendered", "estimated": False}


def tools_reordered(chat):
    chat.body["tools"].reverse()
    return {"first_changed": "tools.0"}


def keys_reordered(chat):
    schema = chat.body["tools"][1]["input_schema"]
    schema["type"] = schema.pop("type")
    return {"first_changed": "tools.1"}


def parameter_changed(chat):
    chat.body["output_config"] = {"effort": "low"}
    return {"parameter": "effort"}


def thinking_removed(chat):
    del chat.messages[1]["content"][0]
    return {"first_changed": "messages.1.content.0"}


def context_edited(chat):
    trigger, keep = {"type": "tool_uses", "value": 1}, {"type": "tool_uses", "value": 0}
    edit = {"type": "clear_tool_uses_20250919", "trigger": trigger, "keep": keep}
    chat.body["context_management"] = {"edits": [edit]}


def no_breakpoint(chat):
    del chat.body["cache_control"]


def lookback_exceeded(chat):
    chat.messages.append({"role": "user", "content": [text(f"Note {n}") for n in range(17)]})


def concurrent_write(chat):
    chat.turn(reply=Reply([thinking(), text("Slow")], latency=5))
    chat.pause = 0.5


def unexplained(chat):
    """Another simulator has an empty cache, as after an eviction."""
    evicted = Simulator(record=True, clock=chat.clock)
    evicted.accounts, evicted.captures = chat.simulator.accounts, chat.simulator.captures
    chat.simulator = evicted


CAUSES = [
    ttl_expired,
    ttl_downgraded,
    model_switched,
    cheaper_model,
    workspace_switched,
    prefix_edited,
    tools_reordered,
    keys_reordered,
    parameter_changed,
    thinking_removed,
    context_edited,
    no_breakpoint,
    lookback_exceeded,
    concurrent_write,
    unexplained,
]


def test_every_cause_has_a_case():
    assert [cause.__name__ for cause in CAUSES] == list(MISS_FIXES)


@pytest.mark.parametrize("plant", CAUSES)
def test_each_cause_is_named(traffic, plant):
    traffic.simulator.accounts |= {key: Account("org", f"wrkspc_{key}") for key in ("one", "other")}
    chat = traffic.session(api_key="one").turns(4)
    assert misses(traffic) == []
    expected = plant(chat) or {}
    chat.turn()
    [miss] = misses(traffic)
    assert (miss["cause"], miss["line"]) == (plant.__name__, len(traffic.captures))
    assert {name: miss[name] for name in expected} == expected
    assert miss["wasted_usd"] > 0


def test_the_last_block_within_lookback_is_no_miss(traffic):
    chat = traffic.session().turns(4)
    chat.messages.append({"role": "user", "content": [text(f"Note {n}") for n in range(16)]})
    chat.turn()
    assert misses(traffic) == []


def scripted(traffic, *usages, reply=None, **fields):
    chat = traffic.session(model="claude-fable-5-1", **fields)
    for used in usages:
        chat.turn(reply=Reply(reply or [thinking(), text("Done")], usage=used))
    return chat


@pytest.mark.parametrize(
    ("second", "missed", "wasted"),
    [
        (usage(write_5m=100_500), 100_000, 1.225),
        (usage(read=40_000, write_5m=30_000, write_1h=50_000), 60_000, 1 + 0.125 - 0.015),
        (usage(input=50_000, write_5m=20_000), 70_000, 0.25 + 0.5 - 0.0175),
        (usage(write_5m=100_000, service_tier="batch"), 100_000, 0.6125),
    ],
)
def test_tokens_and_dollars(traffic, second, missed, wasted):
    scripted(traffic, usage(read=30_000, write_5m=70_000), second)
    found = audited(traffic.simulator)
    [miss] = found.cache_misses
    assert (miss["missed_tokens"], miss["wasted_usd"]) == (missed, pytest.approx(wasted))
    assert found.totals["wasted_usd"] == miss["wasted_usd"]


def test_a_shortened_prompt_is_scaled_by_its_bytes(traffic):
    chat = traffic.session(system="s" * 3000, tools=None)
    chat.turn("m" * 7000, Reply([thinking(), text("Done")], usage=usage(write_5m=10_000)))
    chat.messages[0]["content"] = "m" * 1000
    chat.turn(reply=Reply([text("Done")], usage=usage(write_5m=9000)))
    [miss] = misses(traffic)
    assert (miss["missed_tokens"], miss["estimated"]) == (4000, True)


def test_an_edit_past_the_breakpoint_is_not_the_cause(traffic):
    system = [text(HANDBOOK) | {"cache_control": CACHE}]
    chat = traffic.session(cache_control=None, system=system).turns(3)
    chat.messages[0]["content"][0]["text"] = "Question X"
    chat.body["tools"].reverse()
    chat.turn()
    assert [miss["cause"] for miss in misses(traffic)] == ["tools_reordered"]


def test_without_thinking(traffic):
    chat = traffic.session(thinking={"type": "disabled"}, tools=None, model="claude-sonnet-5")
    prefix_edited(chat.turns(2))
    chat.turn()
    assert [miss["edit"] for miss in misses(traffic)] == ["system_rerendered"]


@pytest.mark.parametrize(
    ("ttl", "pause", "causes"),
    [("5m", 300, []), ("5m", 3600, ["ttl_expired"]), ("5m", 3601, []), ("1h", 3000, [])],
)
def test_gaps(traffic, ttl, pause, causes):
    traffic.session(cache_control=CACHE | {"ttl": ttl}, pause=pause).turns(2)
    assert [miss["cause"] for miss in misses(traffic)] == causes


def test_an_expired_entry_that_was_also_edited(traffic):
    chat = traffic.session(pause=400).turns(1)
    prefix_edited(chat)
    chat.turn()
    assert [(m["cause"], m["also"]) for m in misses(traffic)] == [
        ("ttl_expired", "system_rerendered")
    ]


def test_without_times_no_expiry_is_claimed(traffic):
    traffic.session(pause=400).turns(2)
    for capture in traffic.captures:
        del capture["time"]
    [miss] = misses(traffic)
    assert miss["cause"] == "unexplained"
    assert "no times" in miss["detail"]


def test_summed_passes_are_not_compared(traffic):
    scripted(traffic, usage(read=50_000, write_5m=50_000), usage(read=51_000), reply=SEARCH)
    assert misses(traffic) == []


def test_iterations_show_a_miss_that_their_sum_hides(traffic):
    def two_passes(first):
        listed = [usage(**first, type="message"), usage(read=50_000, type="message")]
        return usage(read=50_000, **first, iterations=listed)

    chat = scripted(traffic, usage(write_5m=50_000))
    chat.turn(reply=Reply(SEARCH, usage=two_passes({"write_5m": 50_000})))
    chat.turn(reply=Reply([text("Done")], usage=usage(read=50_000, write_5m=10)))
    assert [(miss["line"], miss["missed_tokens"]) for miss in misses(traffic)] == [(2, 50_000)]


def test_diagnostics_name_what_fingerprints_cannot_see(traffic):
    traffic.simulator.world.tool_betas.add("adds-a-tool")
    chat = traffic.session(diagnostics={"previous_message_id": None})
    chat.body["diagnostics"]["previous_message_id"] = chat.turn().message["id"]
    chat.betas.append("adds-a-tool")
    chat.turn()
    [miss] = misses(traffic)
    assert (miss["cause"], miss["first_changed"]) == ("prefix_edited", "tools")
    assert miss["api_diagnosis"] == "tools_changed"


def test_an_edit_that_only_the_api_sees(traffic):
    chat = traffic.session()
    chat.turn([IMAGE, text("What is this?")])
    chat.turn()
    traffic.simulator.world.urls[IMAGE["source"]["url"]] = b"another picture"
    chat.turn()
    assert [(m["cause"], m["first_changed"]) for m in misses(traffic)] == [("prefix_edited", None)]


def test_forks_failures_and_shared_openings_are_no_misses(traffic):
    for _ in range(2):
        chat = traffic.session()
        chat.turn("Hi", [text("OK")])
        chat.turn(reply=[thinking(), tool_use("a", query="x")])
        chat.turns(2)
        traffic.simulator.fail(529)
        chat.turn()
        chat.send()
        del chat.messages[4:]
        chat.turns(2)
    assert misses(traffic) == []


def test_the_pipeline_agrees_and_charges_a_mismatch_only_with_its_own_miss(
    traffic, database, pipeline
):
    chat = traffic.session().turns(2)
    prefix_edited(chat)
    chat.turn()
    ttl_expired(chat)
    chat.turn()
    listed = [usage(write_5m=50_000, type="message"), usage(read=50_000, type="message")]
    other = scripted(traffic, usage(write_5m=50_000))
    other.turn(reply=Reply(SEARCH, usage=usage(read=50_000, write_5m=50_000, iterations=listed)))
    feed(pipeline, exchanges_of(traffic.captures))
    edited, expired, hidden = (miss["wasted_usd"] for miss in misses(traffic))
    for view, wasted in (("cache_misses", [edited, expired, hidden]), ("mismatches", [edited, 0])):
        rows = database.tuples(f"SELECT wasted_usd FROM {view} ORDER BY time")
        assert [row[0] for row in rows] == pytest.approx(wasted)


def test_the_text_shows_each_fix_once(traffic, tmp_path):
    chat = traffic.session().turns(1)
    for name in "cde":
        chat.body["tools"] = [*chat.body["tools"], chat.body["tools"][0] | {"name": name}]
        chat.turn()
    output = run_audit(write_captures(tmp_path / "c.jsonl", traffic.captures)).stdout
    assert output.count("cache miss: prefix_edited") == 1
    assert f"wasted: ${audited(traffic.simulator).totals['wasted_usd']:.2f}" in output


def test_real_recordings_have_no_miss_alone_or_pooled(recordings):
    """One has diagnostics that say `tools_changed`, but read its whole prompt: usage wins."""
    paths = sorted(recordings.glob("*.jsonl"))
    for files in [*([path] for path in paths), paths]:
        found = audit_files(*files)
        assert (found.cache_misses, found.totals["unpriced_requests"]) == ([], 0), files


def test_a_miss_is_charged_to_the_mismatch_that_dropped_its_thinking():
    miss = CacheMiss(cause="thinking_removed", fix="", missed_tokens=1, wasted_usd=0)
    named = {"outcome": "dropped", "incident": "", "block_path": "", "blocks": 1, "fix": ""}
    mismatch = Mismatch(reason="model_binding_mismatch", cause="model_switched", **named)
    miss.detail = "words that mention model_binding_mismatch"
    assert mismatch_behind(miss, [mismatch]) is None
    miss.detail, miss.dropped_for = "", "model_binding_mismatch"
    assert mismatch_behind(miss, [mismatch]) is mismatch


def test_a_pruned_image_weighs_its_tokens_and_not_its_base64(traffic):
    source = {"type": "base64", "media_type": "image/png", "data": "A" * 500_000}
    chat = traffic.session(tools=None, thinking={"type": "disabled"})
    chat.turn([{"type": "image", "source": source}, IMAGE, text(HANDBOOK)], [text("Seen. " * 20)])
    del chat.messages[0]["content"][0]
    chat.turn()
    [miss] = misses(traffic)
    assert miss["missed_tokens"] == pytest.approx(miss["prompt_tokens"], rel=0.02)


@pytest.mark.parametrize("model", ["opus-5-6", "sonnet-5-6"])
def test_sending_the_default_effort_changes_nothing(traffic, model):
    chat = traffic.session(model=f"claude-{model}").turns(1)
    chat.body["output_config"] = {"effort": "medium"}
    chat.turn()
    chat.body["output_config"] = {"effort": "high"}
    chat.turn()
    first, second, _ = exchanges_of(traffic.captures)
    assert first.parameters == second.parameters
    assert [(miss["line"], miss["parameter"]) for miss in misses(traffic)] == [(3, "effort")]


def test_a_named_deployment_forgets_thinking_as_its_model_does(own_prices, traffic, tmp_path):
    own_prices('[names]\nsupport-prod = "claude-haiku-4-5"')
    chat = traffic.session()
    for number in range(3):
        chat.turn(f"Question {number}")
    for capture in traffic.captures:
        reply = capture["response"]["body"]
        capture["request"]["body"]["model"] = reply["model"] = "support-prod"
    reply["usage"] = {"input_tokens": 3, "cache_creation_input_tokens": 9000, "output_tokens": 5}
    [miss] = audit_files(write_captures(tmp_path / "c.jsonl", traffic.captures)).cache_misses
    assert miss["detail"] == "support-prod drops earlier thinking at a new question"
