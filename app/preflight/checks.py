"""What a gateway must get right. A check that another's failure would blur is skipped."""

import time
from collections.abc import Generator, Iterator
from copy import deepcopy
from typing import Literal, NamedTuple

from prefixwatch.core.errors import SetupError
from prefixwatch.core.findings import MODEL_MISMATCH, ORGANIZATION_MISMATCH, PREFIX_MISMATCH
from prefixwatch.core.models import model_name
from prefixwatch.preflight.client import Answer, Client
from prefixwatch.preflight.conversation import (
    ADDRESS,
    QUESTIONS,
    QUESTIONS_WITH_ADDRESS,
    Conversation,
)
from prefixwatch.processors.analysis.lookup.model_rules import can_read, is_account_bound

CHECKS = (
    *("beta", "conversation", "empty_thinking", "block_binding", "input_transformations"),
    *("enforcement", "masking", "model_switch", "second_account"),
)
PAUSE_SECONDS = 1.1
"""Lets a clock that the gateway writes into prompts move on."""

_FORWARD_BETA = "Forward the anthropic-beta header, or anthropic_beta on Converse."
_EDITED = "You are a careless assistant."


class Result(NamedTuple):
    check: str
    status: Literal["pass", "fail", "skip"]
    detail: str
    enforced: bool | None = None
    """Of `enforcement` alone: whether an edit is acted on when the request does not say how."""


def run_checks(
    client: Client, model: str, other_model: str, second: Client | None
) -> Iterator[Result]:
    """One result for each of CHECKS, as soon as it is known. Raises SetupError."""
    left, blocker = list(CHECKS), ""
    for result in _checks(Conversation(client, model), other_model, second):
        left.remove(result.check)
        blocker = result.check if result.status == "fail" else blocker
        yield result
    yield from (Result(check, "skip", f"it needs {blocker} to pass") for check in left)


def _checks(chat: Conversation, other_model: str, second: Client | None) -> Iterator[Result]:
    first = chat.turn(QUESTIONS[0])
    if first.lacks_beta:
        yield Result("beta", "fail", f"the API did not get it. {_FORWARD_BETA}")
        return
    if not first.exchange.succeeded or not first.content:
        raise SetupError(f"The first request got {first}. Check the URL, the key and --model.")
    if not (yield from _clean("conversation", _conversation(chat))):
        return
    if not (yield from _clean("empty_thinking", _empty_thinking(chat))):
        return

    refused, dropped = (chat.probe(way, system=_EDITED) for way in ("error", "drop_block"))
    obeyed = refused.exchange.error_kind == "binding" and dropped.exchange.succeeded
    # The API takes block_binding and writes the array only under the beta.
    reports = first.exchange.transformations >= 0
    fix = f"the API shows no sign of it. {_FORWARD_BETA}"
    yield _result("beta", "" if obeyed or reports else fix)
    fix = f'an edit got {refused} under "error", and {dropped} under "drop_block". '
    yield _result("block_binding", "" if obeyed else f"{fix}Forward `thinking` whole.")
    if obeyed or not reports:
        reports = yield from _clean("input_transformations", _transformations(chat, dropped))
    if obeyed:
        yield _enforcement(chat)
    yield _masking(Conversation(chat.client, chat.model))
    if reports:
        yield _model_switch(chat, other_model)
        yield _second_account(chat, second)


def _result(check: str, fault: str) -> Result:
    return Result(check, "fail" if fault else "pass", fault)


def _clean(check: str, fault: str) -> Generator[Result, None, bool]:
    yield _result(check, fault)
    return not fault


def _is_clean(answer: Answer) -> bool:
    return answer.exchange.succeeded and not answer.reasons


def _conversation(chat: Conversation) -> str:
    """The third reply is streamed, and a last request sends all three back."""
    time.sleep(PAUSE_SECONDS)
    for number, question in enumerate((*QUESTIONS[1:], None), 2):
        answer = chat.turn(question, stream=number == 3) if question else chat.probe("error")
        if not _is_clean(answer):
            return f"turn {number} only appended, and got {answer}. Pass requests on unchanged."
    return "" if chat.blocks("tool_use") else "no tool call came back. Forward `tools`."


def _empty_thinking(chat: Conversation) -> str:
    """A block with a spoiled signature is refused only if it reaches the API."""
    chat = deepcopy(chat)
    blocks = [block for block in chat.blocks("thinking") if block.get("signature")]
    if not blocks:
        return "no signed thinking came back. Keep thinking blocks in replies, even with no text."
    in_stream = sum(block in blocks for block in chat.messages[-1]["content"])
    if in_stream in (0, len(blocks)):
        kind = "plain" if in_stream else "streamed"
        return f"no {kind} reply had signed thinking. Keep thinking blocks, even with no text."
    block = next((block for block in blocks if not block.get("thinking")), None)
    if block is None:
        return 'all thinking came back with text. Forward `display: "omitted"`, and add none.'
    block["signature"] = str(block["signature"]).swapcase()
    answer = chat.probe("error")
    if answer.exchange.error_kind == "signature_corrupted":
        return ""
    return f"a spoiled block got {answer}, not a 400. Forward thinking blocks that have no text."


def _transformations(chat: Conversation, dropped: Answer) -> str:
    streamed = chat.probe("drop_block", system=_EDITED, stream=True)
    for name, answer in (("a plain", dropped), ("a streamed", streamed)):
        if PREFIX_MISMATCH not in answer.reasons:
            return f"{name} request with an edit got {answer}. Return the API's replies whole."
    return ""


def _enforcement(chat: Conversation) -> Result:
    """What an edit does to an application that sets no behavior. Any clear answer passes."""
    answer = chat.probe(None, system=_EDITED)
    kinds, model = set(answer.exchange.transformation_types), model_name(chat.model)
    if answer.exchange.error_kind == "binding":
        enforced, effect = True, "gets a 400"
    elif "thinking_dropped" in kinds:
        enforced, effect = True, "loses its thinking, with no error"
    elif "thinking_mismatch_allowed" in kinds:
        enforced, effect = False, "is let through. Newer models and accounts may refuse it"
    else:
        return Result("enforcement", "skip", f"an edit got {answer}, which does not say")
    state = "enforced" if enforced else "not enforced"
    detail = f"{state} by default for this account on {model}: an edit {effect}."
    return Result("enforcement", "pass", detail, enforced)


def _masking(chat: Conversation) -> Result:
    for number, question in enumerate(QUESTIONS_WITH_ADDRESS, 1):
        if not _is_clean(answer := chat.turn(question)):
            fix = "Mask a value the same way in every message of every request."
            return Result("masking", "fail", f"turn {number} got {answer}. {fix}")
    if not chat.blocks("thinking"):
        return Result("masking", "skip", "the model did not think, so nothing was bound")
    echoed = any(ADDRESS in str(block.get("text")) for block in chat.blocks("text"))
    return Result("masking", "pass", "the address was not masked, or was restored" * echoed)


def _model_switch(chat: Conversation, other: str) -> Result:
    if can_read(model_name(other), model_name(chat.model)):
        return Result("model_switch", "skip", "name an --other-model that cannot read its thinking")
    answer = chat.probe("error", model=other)
    fix = "Send the model that is asked for, with the thinking."
    return _expect("model_switch", answer, MODEL_MISMATCH, fix)


def _second_account(chat: Conversation, second: Client | None) -> Result:
    if second is None:
        return Result("second_account", "skip", "set PREFIXWATCH_SECOND_API_KEY to run it")
    if not is_account_bound(model_name(chat.model)):
        return Result("second_account", "skip", f"{chat.model} is not bound to an account")
    fix = "Check that the two keys reach different organizations."
    answer = chat.probe("error", second)
    return _expect("second_account", answer, ORGANIZATION_MISMATCH, fix)


def _expect(check: str, answer: Answer, reason: str, fix: str) -> Result:
    return _result(
        check, "" if answer.reasons == {reason} else f"got {answer}, not {reason}. {fix}"
    )
