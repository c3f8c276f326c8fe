"""Reads the API's errors. Their text may quote the prompt, so only known phrases are kept."""

import re
from typing import get_args

from prefixwatch.collector.wire.values import Object, as_label, as_text, dig
from prefixwatch.core.causes import Rejection
from prefixwatch.core.exchange import REPORTING_BETA, ErrorKind, Exchange

_BINDING = "The block is bound to a different conversation"
_PATH = r"messages\.\d{1,7}(?:\.content\.\d{1,7})?"
_FIELDS = r"[\w.]{0,200}"
_FAILING_PATH = re.compile(rf"({_PATH}){_FIELDS}:")
_ANY_PATH = re.compile(f"({_PATH})")
_NESTED_TYPE = re.compile(r'"type": ?"([a-z_]{1,40}_error)"')
_NESTED_ID = re.compile(r'"request_id": ?"(req_\w{1,80})"')

# The first that matches counts. The text has its backticks taken out, as some gateways do that.
# Bedrock's Converse has a wording of its own for several of these.
_PATTERNS: dict[ErrorKind, str] = {
    "binding": _BINDING,
    "thinking_modified": "thinking blocks in the latest assistant message cannot be",
    "signature_corrupted": "Invalid (signature|data) in (redacted_)?thinking block",
    "beta_missing": "block_binding: Extra inputs are not permitted",
    "thinking_expected": "Expected thinking or redacted_thinking|must start with a thinking block",
    "tool_result_missing": "found without tool_result blocks|Expected toolResult blocks at",
    "tool_use_missing": "tool_use_id found in tool_result|exceeds the number of toolUse blocks",
    "too_many_breakpoints": r"maximum of \d+ blocks with cache_control",
    "ttl_out_of_order": "cache_control block must not come after|cache_control has ttl=",
    "empty_content": "text content blocks must (be non-empty|contain non-whitespace)"
    "|cannot be set for empty text blocks|must have non-empty content"
    f"|object at {_PATH} is (blank|empty)",
    "field_missing": rf"{_PATH}{_FIELDS}: Field required",
    "prompt_too_long": "prompt is too long|Input is too long",
    # An image or a document that is refused is the end user's upload, and no fault of the history.
    "other": rf"{_PATH}{_FIELDS}\.source\b",
    "history_invalid": rf"(?<![\w./])messages(\.\d{_FIELDS})?: |\bat {_PATH}"
    "|conversation must (start|end|alternate)",
}
_KINDS = {kind: re.compile(pattern) for kind, pattern in _PATTERNS.items()}
_THINKING_OFF = re.compile(r"thinking\.(disabled|between_tools)\.block_binding")
_DIAGNOSES = {
    re.compile(re.escape(sentence.replace("`", "")).replace("PATH", f"({_PATH})")): sentence
    for sentence in (
        "The `system` prompt differs from the one this block was created with",
        "The `system` prompt and the `tools` list both differ from when this block was created",
        "The `tools` list differs from the one this block was created with",
        "Content that preceded this block when it was created is missing from this request, "
        "starting at `PATH`",
        "Content before this block differs from when it was created, first at `PATH`",
        "Content before this block was rewritten since it was created, first at `PATH`",
        "A message older than `PATH` differs from when this block was created",
        "The `thinking` block that preceded this one when it was created is missing from this "
        "request",
        "This block was created as the first `thinking` block after its prompt, but another one "
        "now precedes it",
    )
}
_HEADER_FIELD = re.compile(
    r"(kind|pattern|sections|changed_validated|block|position)=[a-z0-9_.,]{1,80}"
)


def record_error(exchange: Exchange, reply: Object, aws_error_type: str) -> None:
    error = reply.get("error")
    text = _message(reply)
    nested = _NESTED_TYPE.search(text) if dig(error, "status") else None
    exchange.error_type = (
        (nested[1] if nested else "")
        or as_label(dig(error, "type") or dig(error, "status"))
        or as_label(aws_error_type.partition(":")[0])
        or str(exchange.status)
    )
    # A gateway may answer under no id, or its own, and quote the API's error.
    if quoted := _NESTED_ID.search(text):
        exchange.request_id = quoted[1]
    kind = error_kind(reply)
    if kind == "beta_missing" and REPORTING_BETA in exchange.betas and _THINKING_OFF.search(text):
        kind = None  # The API says the same of `block_binding` when thinking is off.
    is_rejection = kind in get_args(Rejection)
    if is_rejection and exchange.status != 400:
        kind = None  # A rate limit or an outage may quote anything.
    if kind is None or kind == "other":
        exchange.error_kind = "other" if exchange.status == 400 else ""
        return
    exchange.error_kind = kind
    if path := (_ANY_PATH if is_rejection else _FAILING_PATH).search(text):
        exchange.error_path = path[1]
    if kind == "binding":
        exchange.diagnosis = _diagnosis(text.partition(_BINDING)[2])


def error_kind(reply: Object) -> ErrorKind | None:
    text = _message(reply)
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(text)), None)


def _message(reply: Object) -> str:
    error = reply.get("error")
    text = as_text(dig(error, "message") or reply.get("message") or reply.get("Message") or error)
    return text.replace("`", "")


def header_diagnosis(header: str) -> str:
    fields = (field.strip() for field in header.split(";")[:12])
    return "; ".join(field for field in fields if _HEADER_FIELD.fullmatch(field))


def _diagnosis(text: str) -> str:
    sentences = [
        sentence.replace("PATH", match[match.lastindex or 0]) + "."
        for pattern, sentence in _DIAGNOSES.items()
        if (match := pattern.search(text))
    ]
    if not sentences and (path := _ANY_PATH.search(text)):
        return f"The API points at `{path[0]}`."
    return " ".join(sentences)
