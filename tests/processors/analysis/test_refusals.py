"""Every 400 that the history causes, other than a prefix mismatch."""

import pytest

from prefixwatch.simulator import text, thinking, tool_use
from tests.support.findings import audited
from tests.support.simulated import Chat, tool

MODIFIED = (
    "messages.1.content.0: `thinking` or `redacted_thinking` blocks in the latest assistant "
    "message cannot be modified."
)
INVALID = "messages.1.content.0: Invalid `signature` in `thinking` block"
NO_BETA = "thinking.adaptive.block_binding: Extra inputs are not permitted"


def conversation(simulator, **fields):
    chat = Chat(simulator, tools=[tool("search"), tool("fetch")], **fields)
    reply = [thinking("One"), tool_use("search"), thinking("Two"), tool_use("fetch"), text("Wait.")]
    chat.turn(reply=reply)
    chat.ask()
    return chat


def refused(chat, message, status=400, **request):
    """The warnings, had the API answered the next request with this error."""
    chat.post()
    capture = chat.simulator.captures[-1]
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    capture["response"] |= {"status": status, "body": error}
    capture["request"] |= request
    found = audited(chat.simulator)
    assert found.mismatches == []
    assert all(warning["rejected"] for warning in found.warnings[:1])
    return found.warnings


@pytest.mark.parametrize(
    ("cause", "path", "message"),
    [
        (
            "field_missing",
            "messages.1.content.0",
            "messages.1.content.0.thinking.signature: Field required",
        ),
        (
            "tool_result_missing",
            "messages.1",
            "messages.1: `tool_use` ids were found without `tool_result` blocks after",
        ),
        (
            "tool_result_missing",
            "messages.2",
            "Expected toolResult blocks at messages.2.content for the following Ids: x",
        ),
        (
            "tool_use_missing",
            "messages.2.content.0",
            "messages.2.content.0: unexpected `tool_use_id` found in `tool_result` blocks",
        ),
        ("empty_content", None, "messages: text content blocks must be non-empty"),
        (
            "empty_content",
            "messages.0.content.1",
            "The text field in the ContentBlock object at messages.0.content.1 is blank.",
        ),
        ("too_many_breakpoints", None, "A maximum of 4 blocks with cache_control may be provided."),
        (
            "ttl_out_of_order",
            None,
            "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
        ),
        ("prompt_too_long", None, "prompt is too long: 210000 tokens > 200000 maximum"),
        (
            "history_invalid",
            "messages.1.content.3",
            "messages.1.content.3: `tool_use` ids must be unique",
        ),
        ("history_invalid", None, "A conversation must start with a user message."),
        ("history_invalid", None, 'messages: Unexpected role "my secret".'),
    ],
)
def test_each_kind_of_rejection(simulator, cause, path, message):
    [warning] = refused(conversation(simulator), message)
    assert (warning["kind"], warning["cause"], warning["path"]) == ("request_rejected", cause, path)
    assert "secret" not in str(warning)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "max_tokens: too large"),
        (400, "Your credit balance is too low."),
        (400, "No route for POST /v1/messages: try again"),
        (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum"),
        (429, "Too many tokens at messages.1"),
    ],
)
def test_other_errors_are_not_the_historys_fault(simulator, status, message):
    assert refused(conversation(simulator), message, status) == []


def test_a_window_that_parts_a_result_from_its_call_is_named(simulator):
    chat = conversation(simulator)
    chat.send([tool_use("search")])
    chat.ask()
    del chat.messages[:2]
    [warning] = refused(
        chat, "messages.0.content.0: unexpected `tool_use_id` found in `tool_result`"
    )
    assert warning["first_changed"] == "messages.0"
    assert "rolling_truncation" in warning["detail"]


@pytest.mark.parametrize(
    ("edit", "cause", "path"),
    [
        (lambda b: b.insert(1, b.pop(2)), "reply_rewritten", "messages.1.content.1"),
        (lambda b: b[1].update(input={"query": "x"}), "tool_use_rewritten", "messages.1.content.1"),
        (lambda b: b[4].update(text="Done."), "reply_rewritten", "messages.1.content.4"),
        (lambda b: b.pop(2), "reply_rewritten", "messages.1"),
        (lambda b: b[0].update(thinking="Other"), None, None),
        (lambda b: None, "unexplained", None),
    ],
)
def test_thinking_that_cannot_be_modified_is_traced(simulator, edit, cause, path):
    chat = conversation(simulator, model="claude-opus-4-8")
    if path:
        chat.body["system"] = "An edit elsewhere, which is not what this 400 is about."
    edit(chat.messages[1]["content"])
    [warning] = refused(chat, MODIFIED)
    assert warning["kind"] == "thinking_modified"
    assert (warning["cause"], warning["first_changed"]) == (cause, path)


def test_thinking_that_was_expected(simulator):
    chat = conversation(simulator)
    del chat.messages[1]["content"][0:3:2]
    [warning] = refused(
        chat, "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`"
    )
    assert (warning["kind"], warning["path"]) == ("thinking_stripped", "messages.1.content.0")


@pytest.mark.parametrize(
    ("model", "url", "cause"),
    [
        ("claude-sonnet-4-6", "https://api.anthropic.com", "model_switched"),
        ("claude-opus-4-8", "https://x.services.ai.azure.com/anthropic", "organization_switched"),
        ("claude-opus-4-8", "https://gateway.test", "unexplained"),
    ],
)
def test_an_intact_signature_is_not_blamed_on_storage(simulator, model, url, cause):
    chat = conversation(simulator, model="claude-opus-4-8")
    chat.body["model"] = model
    [warning] = refused(chat, INVALID, url=f"{url}/v1/messages")
    assert (warning["kind"], warning["cause"]) == ("request_rejected", cause)
    assert "byte for byte" not in warning["fix"]


def test_a_signature_that_was_cut_is_blamed_on_storage(simulator):
    chat = conversation(simulator)
    chat.messages[1]["content"][0]["signature"] = "cut"
    [warning] = refused(chat, INVALID)
    assert (warning["kind"], warning["cause"]) == ("signature_corrupted", None)
    assert "truncates" in warning["fix"]


@pytest.mark.parametrize("signature", ["", "made elsewhere"])
def test_thinking_that_claude_never_made(simulator, signature):
    foreign = [{"type": "thinking", "thinking": "Hm", "signature": signature}, text("Hello")]
    chat = Chat(simulator)
    chat.ask()
    chat.messages.append({"role": "assistant", "content": foreign})
    chat.ask()
    [warning] = refused(chat, INVALID)
    assert warning["cause"] == "producer_unseen"
    assert "another vendor" in warning["fix"]


@pytest.mark.parametrize(
    ("host", "fix"), [("gateway.test", "A gateway"), ("x.services.ai.azure.com", "Remove")]
)
def test_a_beta_that_was_sent_and_did_not_arrive(simulator, host, fix):
    [warning] = refused(conversation(simulator), NO_BETA, url=f"https://{host}/v1/messages")
    assert warning["kind"] == "beta_missing"
    assert warning["fix"].startswith(fix)
