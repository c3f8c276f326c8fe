"""Seeded damage to each input that we parse ourselves: it may be refused, but never crashes us."""

import json
import random
import re
from base64 import b64encode
from contextlib import suppress

import pytest
from google.protobuf.json_format import MessageToDict

from prefixwatch.collector.builder import Builder, read_content
from prefixwatch.collector.call import Call
from prefixwatch.collector.export.spans import otlp_requests
from prefixwatch.collector.receiver.otlp_json import to_protobuf
from prefixwatch.core.otlp import BadRequest
from prefixwatch.simulator import Simulator
from tests.support.findings import run_audit
from tests.support.logs import EVERY_WAY, bedrock_records, litellm_records
from tests.support.saved import bare, lines
from tests.support.simulated import Chat, Clock, tool
from tests.support.spans import exchanges_of, otlp_message
from tests.support.wire import ASK, MESSAGE, aws_frame, stream_events

ODD = [None, True, -1, 1.5, 2**70, 1e999, "", "x", "\ud800", "\0", [], [[]], [None], {}, {"": {}}]
TOKENS = [
    *(b"\n", b"\r", b"\0", b"\xff", b'"', b"\\", b"{", b"}", b"[", b"]", b",", b":", b"NaN"),
    *(b"&a ", b"*a", b"!!binary ", b"- ", b"? ", b"data:", b"9" * 5000, b"[" * 2000, b"\\ud800"),
]
BEDROCK = "https://bedrock.test/model/anthropic.claude-opus-5-5/"


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at, size = chance.randrange(len(data) + 1), chance.choice([1, 4, 60, 10**6])
        match chance.randrange(5):
            case 0:
                del data[at : at + size]
            case 1:
                data[at:at] = chance.choice(TOKENS)
            case 2:
                data[at : at + 1] = chance.randbytes(1)
            case 3:
                data[at:at] = data[chance.randrange(at + 1) :][:size]
            case 4 if values := list(re.finditer(rb'(?<=: )(\d+|"[^"\\]*")', bytes(data))):
                data[slice(*chance.choice(values).span())] = json.dumps(chance.choice(ODD)).encode()
    return bytes(data)


def retyped(value, chance, rate=0.02):
    if chance.random() < rate:
        return chance.choice(ODD)
    if isinstance(value, dict):
        return {name: retyped(item, chance, rate) for name, item in value.items()}
    return [retyped(item, chance, rate) for item in value] if isinstance(value, list) else value


@pytest.fixture(scope="module")
def captures():
    simulator = Simulator(record=True, seed=2, clock=Clock())
    chat = Chat(simulator, tools=[tool("search")]).turns(1)
    chat.body |= {"system": "Another prompt.", "stream": True}
    chat.turns(2)
    return simulator.captures


def audit_survives(path, data):
    path.write_bytes(data)
    result = run_audit("--json", path)
    assert (result.exit_code == 2) == bool(json.loads(result.stdout)["errors"])
    assert run_audit("--github", path).exit_code == result.exit_code
    return result.exit_code


@pytest.mark.parametrize(
    "way",
    [
        *("lines", "gzip", "utf-16", "laid out", "array", "har", "vcrpy", "ruby", "go"),
        *("cloudwatch cli", "claude-trace", "litellm", "httpmock", "nock", "typed", "aiohttp"),
    ],
)
def test_damaged_capture_files(captures, tmp_path, way):
    chance, data = random.Random(way), EVERY_WAY[way](captures)
    assert 2 in {audit_survives(tmp_path / "file", damaged(data, chance)) for _ in range(40)}


def test_captures_with_values_of_the_wrong_type(captures, tmp_path):
    chance = random.Random(0)
    files = (lines(retyped(x, chance) for x in some) for some in [captures, bare(captures)] * 60)
    assert {audit_survives(tmp_path / "file", data) for data in files} == {0, 1, 2}


@pytest.mark.parametrize(
    "records",
    [
        bedrock_records,
        litellm_records,
        lambda xs: [x | {"call_type": "completion"} for x in litellm_records(xs)],
        lambda xs: json.loads(EVERY_WAY["nock"](xs)),
        lambda xs: list(map(json.loads, EVERY_WAY["claude-trace"](xs).splitlines())),
    ],
    ids=["bedrock", "litellm", "litellm completion", "nock", "claude-trace"],
)
def test_logs_with_values_of_the_wrong_type(captures, tmp_path, records):
    chance, some = random.Random(0), records(captures)
    files = (lines(retyped(record, chance) for record in some) for _ in range(30))
    assert 2 in {audit_survives(tmp_path / "file", data) for data in files}


def invoke_stream(events):
    chunks = [{"bytes": b64encode(json.dumps(event).encode()).decode()} for event in events]
    return b"".join(aws_frame("chunk", chunk) for chunk in chunks)


def converse_stream(events):
    return b"".join(
        aws_frame(name, payload) for name, payload in zip(CONVERSE, events, strict=True)
    )


CONVERSE = {
    "messageStart": {"role": "assistant"},
    "contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "a"}}},
    "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": "{}"}}},
    "contentBlockStop": {"contentBlockIndex": 0},
    "messageStop": {"stopReason": "tool_use"},
    "metadata": {"usage": {"inputTokens": 1, "cacheDetails": [{"ttl": "1h", "inputTokens": 1}]}},
}


@pytest.mark.parametrize(
    ("url", "frame", "events"),
    [
        (
            "",
            lambda xs: b"".join(b"data: %b\n" % lines([x]) for x in xs),
            [*stream_events(MESSAGE)],
        ),
        (f"{BEDROCK}invoke-with-response-stream", invoke_stream, [*stream_events(MESSAGE)]),
        (f"{BEDROCK}converse-stream", converse_stream, [*CONVERSE.values()]),
    ],
    ids=["sse", "invoke", "converse"],
)
def test_damaged_streams_still_give_a_span(url, frame, events):
    chance, builder = random.Random(url), Builder("key")
    call = Call(url=url, request_body=json.dumps(ASK).encode(), status=200)
    call.response_body = frame(events)
    assert builder.build(call)[0].reply
    for _ in range(600):
        odd = frame([retyped(event, chance, 0.05) for event in events])
        for call.response_body in (odd, damaged(frame(events), chance)):
            [exchange] = builder.build(call)
            assert exchange.intact
            assert next(otlp_requests([exchange]))
            assert read_content(call)[0]["messages"]


def test_damaged_otlp_json_is_converted_or_refused(captures):
    request = MessageToDict(otlp_message(exchanges_of(captures[:1])))
    span = request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    span |= {"traceId": "ab" * 16, "spanId": "cd" * 8}
    chance, converted = random.Random(0), 0
    for _ in range(600):
        for body in (damaged(lines([request]), chance), lines([retyped(request, chance, 0.005)])):
            with suppress(BadRequest):
                converted += bool(to_protobuf(body))
    assert 0 < converted < 1200
