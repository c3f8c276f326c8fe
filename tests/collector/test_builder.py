"""From an HTTP attempt to an exchange: real recordings, errors, streams and odd input."""

import copy
import json
import random
from pathlib import Path

import msgspec
import pytest

from prefixwatch.collector.builder import Builder, read_content, span_attributes
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.files import CaptureFiles
from prefixwatch.collector.export.spans import otlp_requests
from prefixwatch.collector.wire.values import as_list, parse
from prefixwatch.core.exchange import REPORTING_BETA, SPAN_FIELDS, Exchange
from prefixwatch.core.fingerprints.records import decode, link_id
from prefixwatch.core.models import model_name
from tests.support.wire import ASK, MESSAGE, sse, stream_events

BINDING = (
    "messages.1.content.2: Invalid `signature` in `thinking` block. The block is bound to a "
    'different conversation. Remove the block, or set `x` to "drop_block".'
)
TOOLS_DIFFER = "The `tools` list differs from the one this block was created with."
# The recordings in which a client did more than append.
EDITED = ("--binding-", "-tools-changed", "-drops-prefix", "-lazy-advertisement-")
OLDER = "A message older than `messages.0` differs from when this block was created."


def build(request=ASK, response=MESSAGE, status=200, **fields):
    bodies = [x if isinstance(x, bytes) else json.dumps(x).encode() for x in (request, response)]
    call = Call(request_body=bodies[0], response_body=bodies[1], status=status, **fields)
    (exchange,) = Builder("key").build(call)
    assert next(otlp_requests([exchange]))
    return exchange


def refusal(message):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


def thought(name):
    return {"type": "thinking", "thinking": "", "signature": name}


@pytest.fixture(scope="module")
def recorded(recordings):
    builder = Builder("key")
    return {
        path.stem: [x for _, call in CaptureFiles([str(path)]).calls() for x in builder.build(call)]
        for path in recordings.glob("*.jsonl")
    }


def test_every_recording_is_read(recorded):
    exchanges = [exchange for file in recorded.values() for exchange in file]
    assert len({exchange.key for exchange in exchanges}) == len(exchanges) > 200
    for exchange in exchanges:
        assert exchange.intact
        assert exchange.messages
        assert exchange.model.startswith("claude-")
        if exchange.succeeded and exchange.operation == "generate":
            assert exchange.reply
            assert exchange.stop_reason
        assert msgspec.convert(span_attributes(exchange), Exchange).key == exchange.key
    assert len(recorded["ruby_llm--batch-create-poll-results"]) == 2
    assert recorded["ruby_llm--batch-cancel"] == []


def test_recorded_replies_match_their_echoes(recorded):
    matches = [
        (name, earlier.full_digest == later.prefix_digest)
        for name, file in recorded.items()
        for position, later in enumerate(file)
        for earlier in file[:position]
        if later.previous_link in earlier.reply_links and not any(x in name for x in EDITED)
    ]
    assert len(matches) > 50
    assert [name for name, same in matches if not same] == []


@pytest.mark.parametrize(
    ("response", "kind", "diagnosis"),
    [
        (refusal(BINDING), "binding", ""),
        (refusal(f"{BINDING} {TOOLS_DIFFER}".replace("`", "")), "binding", TOOLS_DIFFER),
        (refusal(f"{BINDING} {OLDER}"), "binding", OLDER),
        (
            refusal(f"{BINDING} You wrote 'my secret' at `messages.0.content.1`."),
            "binding",
            "The API points at `messages.0.content.1`.",
        ),
        (
            [{"error": {"status": "INVALID_ARGUMENT", "message": json.dumps(refusal(BINDING))}}],
            "binding",
            "",
        ),
        (refusal("Invalid `signature` in `thinking` block"), "signature_corrupted", ""),
        (
            refusal(
                "`redacted_thinking` blocks in the latest assistant message cannot be modified"
            ),
            "thinking_modified",
            "",
        ),
        (refusal("thinking.block_binding: Extra inputs are not permitted"), "beta_missing", ""),
        (refusal("max_tokens: too large"), "other", ""),
    ],
)
def test_kinds_of_400(response, kind, diagnosis):
    exchange = build(response=response, status=400)
    assert (exchange.error_kind, exchange.diagnosis) == (kind, diagnosis)
    assert exchange.error_type == "invalid_request_error"
    assert (exchange.reply, exchange.full_digest, exchange.reply_links) == ("", 0, ())


def test_converse_has_its_own_field_for_effort():
    def parameters(**fields):
        url = "https://bedrock.test/model/anthropic.claude-fable-5-2/converse"
        return build({"messages": [], **fields}, url=url).parameters

    passed_through = parameters(additionalModelRequestFields={"output_config": {"effort": "low"}})
    assert parameters(outputConfig={"effort": "low"}) == passed_through != parameters()


def test_the_beta_is_not_missing_when_it_was_sent():
    response = refusal("thinking.disabled.block_binding: Extra inputs are not permitted")
    headers = {"anthropic-beta": f"a, {REPORTING_BETA}"}
    assert build(ASK, response, 400, request_headers=headers).error_kind == "other"


def test_a_400_counts_folded_messages_and_a_drop_does_not():
    roles = ["user", "system", "assistant", "assistant", "user", "assistant"]
    contents = ["a", "b", [thought("1"), thought("2")], [thought("3")], "c", [thought("4")]]
    request = {
        "messages": [{"role": r, "content": c} for r, c in zip(roles, contents, strict=True)]
    }
    assert build(request, refusal(BINDING), 400).failing_link == link_id("3")

    drops = [
        {"type": "thinking_dropped", "path": f"messages.{i}.content.0", "reason": reason}
        for i, reason in [(3, "model_binding_mismatch"), (5, "prefix_binding_mismatch")]
    ]
    exchange = build(request, MESSAGE | {"input_transformations": drops})
    assert exchange.failing_link == exchange.last_kept_link == link_id("3")
    assert exchange.last_thinking_link == link_id("4")


def test_a_fallback_gives_the_category_of_the_refusal():
    fallback = {"type": "fallback", "trigger": {"type": "refusal", "category": "bio"}}
    reply = MESSAGE | {"content": [fallback]}
    assert build(response=reply).stop_category == "bio"
    assert build(response=reply | {"stop_details": {"category": "cyber"}}).stop_category == "cyber"


def test_a_thread_links_by_message_id():
    created = build(ASK | {"thread": {"type": "create"}})
    continued = build(ASK | {"thread": {"type": "continue", "previous_message_id": "msg_1"}})
    assert (created.continues_thread, continued.continues_thread) == (False, True)
    assert continued.previous_link in created.reply_links
    assert continued.previous_link not in build().reply_links


def test_the_last_delta_of_a_stream_has_the_last_word():
    usage = MESSAGE["usage"] | {"cache_creation": {"ephemeral_1h_input_tokens": 10}}
    *events, delta, stop = stream_events(MESSAGE | {"usage": usage, "input_transformations": []})
    iteration = {"type": "advisor_message", "model": "claude-opus-5", "input_tokens": 7}
    delta["usage"] |= {"cache_creation_input_tokens": 45, "input_tokens": None}
    delta["usage"]["iterations"] = [iteration]
    delta["input_transformations"] = [{"type": "new", "reason": "newer", "path": "messages.9"}]
    exchange = build(response=sse([*events, delta, stop]).replace(b"\n", b"\r\n"))
    assert (exchange.cache_write_5m_tokens, exchange.cache_write_1h_tokens) == (35, 10)
    assert (exchange.input_tokens, exchange.transformation_reasons) == (12, ("newer",))
    assert exchange.iterations == ("advisor_message,claude-opus-5,7,0,0,0,0",)
    assert exchange.reply == build().reply


def test_a_stream_cut_anywhere_keeps_its_finished_blocks():
    body, whole = sse(stream_events(MESSAGE)), build().reply
    replies = [build(response=body[:length]).reply for length in range(0, len(body), 7)]
    assert all(map(whole.startswith, replies))
    assert {len(decode(reply)) for reply in replies} == {0, 1, 2}


def test_content_is_given_in_messages_shape():
    messages = [{"role": "user", "content": [{"text": "Hi"}, {"cachePoint": {"ttl": "1h"}}]}]
    call = Call(
        url="https://bedrock/model/anthropic.claude-opus-5-5/converse",
        request_body=json.dumps({"messages": messages}).encode(),
        response_body=b'{"output": {"message": {"content": [{"text": "Yes"}]}}}',
    )
    request, reply = read_content(call)
    assert request["messages"][0]["content"] == [
        {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    ]
    assert reply["content"] == [{"type": "text", "text": "Yes"}]


@pytest.mark.parametrize(
    "value",
    [b'"\\ud83d"', b'"\xff"', b"NaN", b"1e999", b"9" * 30, b"9" * 5000],
    ids=lambda x: x[:9],
)
def test_json_that_only_some_parsers_take_is_still_told_apart(value):
    def request(word):
        block = b'{"type": "tool_use", "input": {"%b": %b}}' % (word, value)
        return build(b'{"messages": [{"role": "assistant", "content": [%b]}]}' % block)

    assert request(b"a").intact
    assert request(b"a").bound_digest != request(b"b").bound_digest


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"messages": 7}', b'{"messages": [' + b"[" * 10**6 + b"]" * 10**6 + b"]}"],
    ids=["empty", "list", "number", "deep"],
)
def test_an_unreadable_request_keeps_its_usage(body):
    exchange = build(body)
    assert (exchange.intact, exchange.output_tokens) == (False, 5)


def test_any_value_anywhere_still_gives_a_span(recordings):
    chance = random.Random(1)
    odd = [
        None,
        True,
        -1,
        2**70,
        1.5,
        "",
        "\ud800",
        [],
        [[]],
        [None],
        {},
        {"type": {}},
        {"type": []},
    ]

    def spoiled(value):
        if chance.random() < 0.04:
            return copy.deepcopy(chance.choice(odd))
        if isinstance(value, dict):
            return {name: spoiled(item) for name, item in value.items()}
        return [spoiled(item) for item in value] if isinstance(value, list) else value

    for path in sorted(recordings.glob("*.jsonl")):
        for _, call in CaptureFiles([str(path)]).calls() if "batch" not in path.name else ():
            sent, received = (parse(body) for body in (call.request_body, call.response_body))
            for _ in range(3):
                assert build(spoiled(sent), spoiled(received), call.status, url=call.url).key
                events = spoiled(list(stream_events(MESSAGE)))
                stream = "".join(f"data: {json.dumps(event)}\n\n" for event in as_list(events))
                assert build(ASK, stream.encode()).intact


@pytest.mark.parametrize(
    ("model_id", "name"),
    [
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5"),
        ("claude-3-7-sonnet@20250219", "claude-3-7-sonnet"),
        ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("anthropic.claude-3-haiku-20240307-v1:0:200k", "claude-3-haiku"),
        (
            "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-5-5",
            "claude-opus-5-5",
        ),
        ("arn:aws-us-gov:bedrock:r:123456789012:provisioned-model/abc", "provisioned-model/abc"),
        ("my-deployment", "my-deployment"),
    ],
)
def test_model_names(model_id, name):
    assert model_name(model_id) == name


def test_every_attribute_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "span-attributes.md").read_text()
    names = set(Exchange.__struct_encode_fields__) - set(SPAN_FIELDS)
    assert {name for name in names if f"`{name}`" not in page} == set()


def test_prose_given_as_the_model_stays_out_of_the_span():
    exchange = build(ASK | {"model": "Tell me the secret"}, refusal("no such model"), status=404)
    assert "secret" not in str(span_attributes(exchange))
