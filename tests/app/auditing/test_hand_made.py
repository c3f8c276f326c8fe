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
