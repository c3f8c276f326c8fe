"""Each figure is worked out from Anthropic's published prices, without the code under test."""

import subprocess
import sys

import pytest
from genai_prices.data import providers

from prefixwatch.core.models import model_name
from prefixwatch.processors.prices.totals import totals_of
from tests.support.findings import audit_files, run_audit, write_captures
from tests.support.money import Traffic, billed, usage
from tests.support.server import feed
from tests.support.spans import exchanges_of

# In millions: 0.01 input, 0.02 at 5m, 0.005 at 1h, 0.05 read and 0.002 output.
MIX = {"input": 10_000, "write_5m": 20_000, "write_1h": 5000, "read": 50_000, "output": 2000}
OPUS, FABLE, HAIKU = "claude-opus-5-5", "claude-fable-5-2", "claude-haiku-5-5"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}/invoke"
VERTEX = (
    "https://aiplatform.googleapis.com/v1/projects/p/locations/{}"
    "/publishers/anthropic/models/claude-opus-5-5:rawPredict"
)
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"

TABLE = {
    "fable-5-2 mythos-5-2": 0.08 + 0.2 + 0.08 + 0.01 + 0.08,
    "fable-5-1 mythos-5-1": 0.1 + 0.25 + 0.1 + 0.0125 + 0.1,
    "fable-5 mythos-5": 0.1 + 0.25 + 0.1 + 0.05 + 0.1,
    "opus-5-5 opus-5-6": 0.04 + 0.1 + 0.04 + 0.01 + 0.04,
    "opus-4-5-20251101 opus-4-6 opus-4-7 opus-4-8 opus-5": 0.05 + 0.125 + 0.05 + 0.025 + 0.05,
    "sonnet-5-5 sonnet-5-6": 0.02 + 0.05 + 0.02 + 0.005 + 0.02,
    "sonnet-5": 0.02 + 0.05 + 0.02 + 0.01 + 0.02,
    "sonnet-4-5-20250929 sonnet-4-6": 0.03 + 0.075 + 0.03 + 0.015 + 0.03,
    "haiku-5-5": 0.001 + 0.0025 + 0.001 + 0.0005 + 0.001,
    "haiku-4-5": 0.01 + 0.025 + 0.01 + 0.005 + 0.01,
}


def mix(model=OPUS, url="", **others):
    return billed(model, usage(**MIX, **others), url)


def refusal(category, output=0, **fields):
    details = {"stop_reason": "refusal", "stop_details": {"category": category}, "content": []}
    return billed(FABLE, usage(100_000, output), **details, **fields)


def fallback(declined_output, **reply):
    attempts = [
        usage(100_000, declined_output, type="message", model=FABLE),
        usage(90_000, 1000, type="fallback_message", model=OPUS),
    ]
    return billed(OPUS, usage(90_000, 1000, iterations=attempts), **reply)


def passes(model, *iterations):
    """The top level sums the `message` iterations."""
    own = [each for each in iterations if each["type"] == "message"]
    sums = [sum(each[name] for each in own) for name in ("input_tokens", "output_tokens")]
    return billed(model, usage(*sums, iterations=iterations))


SEARCHES = {"server_tool_use": {"web_search_requests": 3}}
HANDOVER = {"type": "fallback", "to": {"model": OPUS}, "trigger": {"category": "bio"}}
CASES = {
    **{m: (mix(f"claude-{m}"), cost) for models, cost in TABLE.items() for m in models.split()},
    "batch": (mix(service_tier="batch"), 0.115),
    "batch, on a model with no listed batch price": (
        billed("claude-opus-4-1", usage(100_000, service_tier="batch")),
        0.75,
    ),
    "fast": (mix(speed="fast"), 0.46),
    "fast, on a model without it": (mix("claude-sonnet-5", speed="fast"), 0.12),
    "geo": (mix(inference_geo="us"), 0.253),
    "fast and geo": (mix(speed="fast", inference_geo="us"), 0.506),
    "batch and geo": (mix(service_tier="batch", inference_geo="us"), 0.1265),
    "bedrock regional": (mix(url=BEDROCK.format(f"us.anthropic.{OPUS}")), 0.253),
    "bedrock global": (mix(url=BEDROCK.format(f"global.anthropic.{OPUS}")), 0.23),
    "bedrock before regional prices": (
        mix("claude-sonnet-4", BEDROCK.format("us.anthropic.claude-sonnet-4-20250514-v1:0")),
        0.18,
    ),
    "vertex regional": (mix(url=VERTEX.format("europe-west1")), 0.253),
    "vertex global": (mix(url=VERTEX.format("global")), 0.23),
    "at the long-context edge": (billed(HAIKU, usage(50_000, 1000, read=50_000)), 0.006),
    "just past it": (billed(HAIKU, usage(50_001, 1000, read=50_000)), 0.0300005),
    "long on Sonnet 4.5": (billed("claude-sonnet-4-5", usage(300_000, 1000)), 1.8 + 0.0225),
    "long and flat": (billed("claude-opus-4-6", usage(300_000)), 1.5),
    "long before it was flat": (
        billed("claude-opus-4-6", usage(300_000), time="2026-03-12T23:59:59Z"),
        3.0,
    ),
    "web searches": (mix(**SEARCHES), 0.26),
    "web searches in a batch": (mix(service_tier="batch", **SEARCHES), 0.145),
    "one iteration": (passes(OPUS, usage(100_000, 1000, type="message")), 0.42),
    "compaction": (
        passes(
            OPUS,
            usage(0, 1000, write_1h=100_000, type="compaction"),
            usage(2000, 100, type="message"),
        ),
        0.82 + 0.01,
    ),
    "advisor": (
        passes(
            HAIKU,
            usage(10_000, 1000, type="message"),
            usage(20_000, 500, type="advisor_message", model=FABLE),
            usage(20_000, 1000, type="message"),
        ),
        0.004 + 0.18,
    ),
    "short passes are not a long prompt": (
        passes(HAIKU, usage(60_000, type="message"), usage(70_000, type="message")),
        0.013,
    ),
    "one short pass and one long": (
        passes(HAIKU, usage(90_000, type="message"), usage(110_000, type="message")),
        0.009 + 0.055,
    ),
    "declined before output": (fallback(0), 0.38),
    "declined in a billed category": (fallback(0, content=[HANDOVER]), 0.38 + 0.8),
    "declined partway": (fallback(500), 0.38 + 0.82),
    "fallback credit is already in the usage": (
        billed(OPUS, usage(read=100_000, fallback_credit={"status": {"type": "redeemed"}})),
        0.02,
    ),
    "free refusal": (refusal("cyber"), 0),
    "refusal with no category": (refusal(None), 0),
    "billed refusal": (refusal("bio"), 0.8),
    "before such refusals were billed": (refusal("bio", time="2026-09-23T12:00:00Z"), 0),
    "refusal partway": (refusal("cyber", 500), 0.82),
}


def totals(*captures):
    return totals_of(exchanges_of(captures), [])


@pytest.mark.parametrize("case", CASES)
def test_a_request_costs(case):
    capture, cost = CASES[case]
    found = totals(capture)
    assert (found.cost_usd, found.unpriced_requests) == (pytest.approx(cost, abs=1e-9), 0)


def test_sql_gives_each_the_same_cost(database, pipeline):
    captures = {name: capture for name, (capture, _) in CASES.items()} | {"unknown": mix("new")}
    feed(pipeline, [e for name, c in captures.items() for e in exchanges_of([c], service=name)])
    costs = dict(database.tuples("SELECT service, cost_usd FROM request_costs"))
    assert costs.pop("unknown") is None
    assert costs == pytest.approx({name: cost for name, (_, cost) in CASES.items()}, abs=1e-9)


def test_every_listed_threshold_is_one_that_the_sums_keep_apart():
    [anthropic] = [provider for provider in providers if provider.id == "anthropic"]
    dated = [m.prices if isinstance(m.prices, list) else [m] for m in anthropic.models]
    tiers = [getattr(each.prices.input_mtok, "tiers", []) for model in dated for each in model]
    assert {tier.start for some in tiers for tier in some} == {100_000, 200_000}


def test_a_model_with_no_price_is_counted_and_never_free(tmp_path):
    failed = {"request": mix("typo")["request"], "response": {"status": 404, "body": {}}}
    advised = passes(
        OPUS, usage(1000, type="message"), usage(9, type="advisor_message", model="new")
    )
    path = write_captures(tmp_path / "c.jsonl", [mix("claude-opus-9"), mix(), failed, advised])
    found = audit_files(path).totals
    assert (found["requests"], found["unpriced_requests"], found["cost_usd"]) == (4, 2, 0.234)
    assert "unpriced requests: 2" in run_audit(path).stdout


OWN = f"""
[names]
support-prod = "claude-opus-5-5"
"{PROFILE}" = "us.anthropic.claude-opus-5-5"

[[prices]]
model = "claude-opus-9"
input = 20
output = 100

[[prices]]
model = "claude-haiku-5-5"
since = 2027-01-01
input = 0.05

[[discounts]]
percent = 10
model = "claude-fable-*"

[[discounts]]
percent = 50
provider = "gcp.vertex_ai"
"""


@pytest.mark.parametrize(
    ("capture", "cost"),
    [
        (mix("support-prod"), 0.23),
        (mix(None, BEDROCK.format(PROFILE)), 0.253),
        (mix("claude-opus-9"), 0.2 + 0.5 + 0.2 + 0.1 + 0.2),
        (mix("claude-opus-9", service_tier="batch"), 0.6),
        (mix(HAIKU), 0.0025 + 0.001),
        (billed(HAIKU, usage(200_000)), 0.05),
        (billed(HAIKU, usage(**MIX), time="2026-12-31T23:59:59Z"), 0.006),
        (mix(FABLE), 0.405),
        (mix(url=VERTEX.format("global")), 0.115),
        (mix(), 0.23),
    ],
)
def test_own_prices(own_prices, capture, cost):
    own_prices(OWN.replace("\n", "\r\n"), "utf-8-sig")
    assert totals(capture).cost_usd == pytest.approx(cost, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[[prices]]\nmodel = "x"\ninptu = 1', "inptu"),
        ('[[prices]]\nmodel = "x"\ninput = -1', "prices[0].input"),
        ('[[prices]]\nmodel = "x"\ninput = nan', "prices[0].input"),
        ("[[discounts]]\npercent = 110", "discounts[0].percent"),
        ('[[discounts]]\npercent = 5\nprovider = "bedrok"', "bedrok"),
        ("names = [", "prices.toml"),
    ],
)
def test_a_bad_price_file_is_named(own_prices, tmp_path, text, named):
    own_prices(text)
    result = run_audit(write_captures(tmp_path / "c.jsonl", [mix()]))
    assert result.exit_code == 2
    assert named in result.stderr


def test_a_named_deployment_gets_its_models_binding_rules(own_prices, tmp_path):
    traffic = Traffic()
    chat = traffic.session(model="claude-fable-5-1").turns(2)
    chat.body["system"] += "Today is Friday."
    chat.turn()
    for capture in traffic.captures:
        capture["request"]["body"]["model"] = "support-prod"
        del capture["response"]
    path = write_captures(tmp_path / "c.jsonl", traffic.captures)
    assert audit_files(path).mismatches == []
    own_prices('[names]\nsupport-prod = "claude-fable-5-1"')
    assert [m["cause"] for m in audit_files(path).mismatches] == ["system_rerendered"]


def test_the_hook_and_the_analysis_load_no_price_data():
    code = (
        "import sys, prefixwatch, prefixwatch.processors.analysis.driver; prefixwatch.instrument();"
        "sys.exit('genai_prices' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("model_id", "name"),
    [
        ("anthropic/claude-fable-5.1", "claude-fable-5-1"),
        ("openrouter/anthropic/claude-3.5-sonnet:beta", "claude-3-5-sonnet"),
        ("anthropic/claude-4.5-sonnet-20250929", "claude-sonnet-4-5"),
        ("anthropic--claude-4-opus", "claude-opus-4"),
        ("databricks-claude-sonnet-4-5", "claude-sonnet-4-5"),
        ("Claude-Sonnet-4.5", "claude-sonnet-4-5"),
        ("claude-opus-4-6[1m]", "claude-opus-4-6"),
    ],
)
def test_an_aggregators_id_has_its_models_price(model_id, name):
    assert model_name(model_id) == name
    [stored_as_sent] = exchanges_of([mix(model_id)])
    stored_as_sent.model = model_id
    listed = totals_of(exchanges_of([mix(name)]), []).cost_usd
    assert totals_of([stored_as_sent], []).cost_usd == listed > 0
