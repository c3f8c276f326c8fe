"""What counts as an edit, and what each record says."""

import json
import tracemalloc

import pytest

from prefixwatch.collector.builder import Builder
from prefixwatch.collector.call import Call
from prefixwatch.collector.fingerprint import parts
from prefixwatch.collector.fingerprint.memo import Memo
from prefixwatch.core.fingerprints import records as f
from prefixwatch.core.fingerprints.records import Kind, decode

MARK = {"cache_control": {"type": "ephemeral"}}
CALL = {"type": "tool_use", "id": "t1", "name": "look", "input": {"a": 1, "b": 2}}
TOOL = {"name": "look", "input_schema": {"type": "object", "properties": {"a": {}, "b": {}}}}
THOUGHT = {"type": "thinking", "thinking": "Hmm", "signature": "c2ln"}
IMAGE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}


def build(key="key", **request):
    (exchange,) = Builder(key).build(Call(request_body=json.dumps(request).encode()))
    assert exchange.intact
    return exchange


def said(content, **fields):
    return {"messages": [{"role": "user", "content": content, **fields}]}


def text(value, **fields):
    return {"type": "text", "text": value, **fields}


def result(content, **fields):
    return {"type": "tool_result", "tool_use_id": "t1", "content": content, **fields}


def linked(url):
    return {"type": "image", "source": {"type": "url", "url": url}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (said("Hi"), said([text(" Hi\n", **MARK), text("  ")])),
        (said("Hi"), said([text("Hi", citations=[], parsed_output={"a": 1})])),
        (said("Hi"), said([text("Hi", citations=None)], clear_at="never", output_config={})),
        (said([CALL]), said([CALL | {"input": {"b": 2.0, "a": 1}, "caller": {"type": "direct"}}])),
        (said([result("ok")]), said([result([text("ok", **MARK)], is_error=False)])),
        (said([THOUGHT, CALL]), said([THOUGHT | MARK, CALL | MARK])),
        (said([result("")]), said([result(None)])),
        (said([linked("https://a/?sig=1")]), said([linked("https://a/?sig=2")])),
        (said([text("Hi")]), said([text("Hi"), {"type": "compaction", "content": None}])),
        ({"system": "Hi"}, {"system": [text("Hi", **MARK)], "tools": []}),
        ({"tools": [TOOL]}, {"tools": [TOOL | MARK | {"type": "custom", "defer_loading": False}]}),
        ({"tools": [TOOL, {"name": "b"}]}, {"tools": [{"name": "b"}, TOOL]}),
        ({"tools": [TOOL]}, {"tools": [TOOL, {"name": "b", "defer_loading": True}]}),
    ],
)
def test_no_edit(before, after):
    assert build(**before).bound_digest == build(**after).bound_digest


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (said("a b"), said("a  b")),
        (said("ab"), said([text("a"), text("b")])),
        (said("Hi"), said([text("Hi", citations=[{"type": "char_location"}])])),
        (said("Hi"), said("Hi", clear_at="next_user_message")),
        (said([result("ok")]), said([result("ok ")])),
        (said([result("ok")]), said([result("ok", is_error=True)])),
        (said([CALL | {"input": {}}]), said([CALL | {"input": {"a": None}}])),
        (said([CALL | {"input": {}}]), said([CALL | {"input": MARK}])),
        (said([IMAGE]), said([IMAGE | {"source": {"type": "base64", "data": "AAAB"}}])),
        (said([{"type": "new", "x": {"a": 1}}]), said([{"type": "new", "x": {"a": 1} | MARK}])),
        ({"tools": [TOOL]}, {"tools": [TOOL | {"defer_loading": True}]}),
        ({"tools": [TOOL]}, {"tools": [TOOL | {"input_schema": TOOL["input_schema"] | MARK}]}),
    ],
)
def test_an_edit(before, after):
    assert build(**before).bound_digest != build(**after).bound_digest


def test_kinds_and_flags():
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    reference = {"type": "tool_reference", "tool_name": "look"}
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "more"}}
    exchange = build(
        messages=[
            {"role": "user", "content": "é"},
            {"role": "assistant", "content": []},
            {"role": "user", "content": [result([linked("x")], **hour), result([reference])]},
            {"role": "system", "content": [addition], "clear_at": "next_user_message"},
        ]
    )
    blocks, start = decode(exchange.messages), f.STARTS_MESSAGE
    assert [(block.kind, block.flags) for block in blocks] == [
        (Kind.TEXT, f.USER | start | f.PLAIN_STRING),
        (Kind.EMPTY_MESSAGE, f.ASSISTANT | start | f.IGNORED),
        (Kind.TOOL_RESULT_WITH_MEDIA, f.USER | start | f.BREAKPOINT | f.ONE_HOUR | f.URL_SOURCE),
        (Kind.TOOL_RESULT, f.USER),
        (Kind.TOOL_REFERENCE, f.USER | f.IGNORED),
        (Kind.OTHER, f.SYSTEM | start),
        (Kind.MESSAGE_FIELDS, f.SYSTEM),
        (Kind.TOOL_REFERENCE, f.SYSTEM | f.IGNORED),
    ]
    assert blocks[0].size == 2
    assert (blocks[4].extra, blocks[7].extra) == (f.link_id("look"), f.link_id("more"))


def test_key_order_is_kept_apart_from_content():
    schema = {"type": "object", "properties": {"b": {}, "a": {}}}
    before = build(tools=[TOOL], **said([CALL]))
    after = build(
        tools=[TOOL | {"input_schema": schema}], **said([CALL | {"input": {"b": 2, "a": 1}}])
    )
    for old, new in zip(
        decode(before.tools + before.messages), decode(after.tools + after.messages), strict=True
    ):
        assert old.digest == new.digest
        assert old.order != new.order


def test_a_clock_shows_as_digits_on_one_line():
    prompts = ["Be kind.\nIt is 9:59", "Be kind.\nIt is 10:00", "Be kind.\nIt is late"]
    early, later, reworded = exchanges = [build(system=prompt) for prompt in prompts]
    masked = [decode(exchange.system)[0].extra for exchange in exchanges]
    assert masked[0] == masked[1] != masked[2]
    assert early.system_lines[:4] == later.system_lines[:4] == reworded.system_lines[:4]
    assert early.system_lines[4:] != later.system_lines[4:]


def test_links_do_not_depend_on_the_key_but_digests_do():
    messages = [{"role": "assistant", "content": [CALL]}]
    one, other = build("one", messages=messages), build("other", messages=messages)
    assert one.previous_link == other.previous_link == f.link_id("t1")
    assert decode(one.messages)[0].digest != decode(other.messages)[0].digest
    assert one.key_id != other.key_id


@pytest.mark.parametrize(
    ("request_", "names"),
    [
        ({"max_tokens": 5, "speed": "standard", "tool_choice": {"type": "auto"}}, []),
        ({"model": "claude-opus-5-5", "output_config": {"effort": "medium"}}, []),
        ({"model": "claude-fable-5-2", "output_config": {"effort": "high"}}, []),
        ({"model": "claude-opus-5-5", "output_config": {"effort": "high"}}, ["effort"]),
        ({"thinking": {"display": "omitted", "block_binding": {}}}, []),
        ({"thinking": {"type": "adaptive"}, "speed": "fast"}, ["speed", "thinking"]),
        ({"output_config": {"format": {"type": "json_schema"}}}, ["output_format"]),
        (
            said([IMAGE, {"type": "document", "citations": {"enabled": True}}]),
            ["citations", "images"],
        ),
    ],
)
def test_cache_parameters(request_, names):
    assert [item.partition("=")[0] for item in build(**request_).parameters] == names


def test_the_memo_stays_within_its_bound_and_changes_no_answer(monkeypatch):
    def history(number):
        turns = [
            {"role": "assistant", "content": [CALL, text(f"{number} {n}")]} for n in range(100)
        ]
        return build(
            messages=turns, system=f"Prompt {number}\n" * 10, tools=[TOOL, {"name": number}]
        )

    monkeypatch.setattr(parts, "_MEMO", Memo(max_bytes=1_000_000))
    first = history(0)
    tracemalloc.start()
    for number in range(1, 40):
        history(number)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_100_000
    assert history(0) == first
