"""The smallest captures that a person might write: no times, no request ids, one message id."""

import pytest

from tests.support.findings import audit_files, write_captures

QUESTION = {"role": "user", "content": "Hi"}
TEXT = {"type": "text", "text": "Hello!"}
CALL = {"type": "tool_use", "id": "t1", "name": "search", "input": {}}


def thinking(signature):
    return {"type": "thinking", "thinking": "", "signature": signature}


def capture(messages, reply, response=None, **request):
    body = {"id": "msg_1", "content": reply, "usage": {"input_tokens": 10}, **(response or {})}
    return {
        "request": {"body": {"model": "claude-fable-5-1", "messages": messages, **request}},
        "response": {"status": 200, "body": body},
    }


def sent_back(reply, response=None, **request):
    messages = [QUESTION, {"role": "assistant", "content": reply}, QUESTION]
    return capture(messages, [thinking("last"), TEXT], response, **request)


@pytest.fixture
def audit(tmp_path):
    return lambda *captures: audit_files(write_captures(tmp_path / "calls.jsonl", captures))


def test_thinking_moved_to_the_front_of_its_reply(audit):
    found = audit(
        capture([QUESTION], [thinking("a"), TEXT, thinking("b"), CALL]),
        sent_back([thinking("a"), thinking("b"), TEXT, CALL]),
    )
    assert [(m["outcome"], m["cause"], m["first_changed"]) for m in found.mismatches] == [
        ("unreported", "reply_rewritten", "messages.1.content.1")
    ]


def test_requests_that_differ_only_in_what_fingerprints_leave_out(tmp_path):
    def about(url, **request):
        image = {"type": "image", "source": {"type": "url", "url": url}}
        return capture([{"role": "user", "content": [image]}], [TEXT], **request)

    captures = [about("a.png"), about("b.png"), about("b.png", max_tokens=5), about("a.png")]
    copies = [write_captures(tmp_path / name, captures) for name in ("1.jsonl", "2.jsonl")]
    assert audit_files(*copies).totals["requests"] == 3


@pytest.mark.parametrize(
    ("kept", "cause"), [("b", "predecessor_missing"), ("ba", "predecessor_reordered")]
)
def test_adjacent_thinking_that_was_parted(audit, kept, cause):
    path = "messages.1.content.0"
    dropped = {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
    found = audit(
        capture([QUESTION], [thinking("a"), thinking("b"), TEXT]),
        sent_back([*map(thinking, kept), TEXT], {"input_transformations": [dropped]}),
    )
    assert [(m["cause"], m["first_changed"]) for m in found.mismatches] == [(cause, path)]


@pytest.mark.parametrize(("system", "kinds"), [("A", ["thinking_stripped"]), ("B", [])])
def test_a_short_reply_without_its_thinking(audit, system, kinds):
    found = audit(
        capture([QUESTION], [thinking("a"), TEXT], system="A"), sent_back([TEXT], system=system)
    )
    assert [warning["kind"] for warning in found.warnings] == kinds


@pytest.mark.parametrize(
    ("headers", "kinds"),
    [
        ({"anthropic-version": "2026-10-21"}, ["beta_missing"]),
        ({"anthropic-beta": "thinking-binding-controls-2026-08-01"}, []),
        ({}, []),  # they were not captured
    ],
)
def test_block_binding_in_a_request_with_no_response(audit, headers, kinds):
    setting = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    request = capture([QUESTION], [], thinking=setting)["request"]
    found = audit({"request": {**request, "headers": headers}})
    assert [warning["kind"] for warning in found.warnings] == kinds


HOUR = {"cache_creation": {"ephemeral_1h_input_tokens": 9000}}


def test_usage_outranks_the_ttl_that_was_asked_for(audit):
    marked = {"cache_control": {"type": "ephemeral"}}
    first = capture([QUESTION], [TEXT], {"usage": HOUR}, system="A", **marked)
    second = sent_back([TEXT], {"usage": HOUR}, system="B", **marked)
    found = audit(first | {"time": "2027-01-02T10:00Z"}, second | {"time": "2027-01-02T10:15Z"})
    assert [miss["cause"] for miss in found.cache_misses] == ["prefix_edited"]


@pytest.mark.parametrize(
    ("usage", "cause"), [({"input_tokens": 9000}, "no_breakpoint"), (HOUR, "unexplained")]
)
def test_breakpoints_that_only_a_gateway_sets(audit, usage, cause):
    found = audit(capture([QUESTION], [TEXT], {"usage": HOUR}), sent_back([TEXT], {"usage": usage}))
    assert [miss["cause"] for miss in found.cache_misses] == [cause]
