"""LiteLLM's standard logging payloads: the caller's side of the gateway."""

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from prefixwatch.collector.captures.entry import Entry, Labels, Request, Response
from prefixwatch.collector.captures.layouts import openai_shape
from prefixwatch.collector.captures.position import BadEntry, NoVerdict
from prefixwatch.collector.wire.values import Object, as_list, as_object, as_text, dig, parse
from prefixwatch.core.providers import BEDROCK, FOUNDRY, VERTEX

NAME = "LiteLLM"
MARKS = {"call_type", "startTime", "model"}

_NATIVE, _OPENAI = ("anthropic_messages", "aanthropic_messages"), ("completion", "acompletion")
_PROVIDERS = {"bedrock": BEDROCK, "vertex_ai": VERTEX, "azure_ai": FOUNDRY}
_REDACTED = "redacted-by-litellm"


class _Record(Struct):
    call_type: str
    model: str
    start: float = field(name="startTime")
    end: float = field(default=0, name="endTime")
    litellm_call_id: str | None = None
    custom_llm_provider: str | None = None
    cache_hit: bool | None = None
    status: str | None = None
    session_id: str | None = None
    metadata: Any = None
    messages: Any = None
    model_parameters: Object | None = None
    response: Any = None
    hidden_params: Any = None
    error_str: str | None = None
    error_information: Any = None


def entry(data: bytes | memoryview, file: str) -> Entry | None:
    record = msgspec.convert(parse(bytes(data)), _Record, strict=False)
    is_claude = "claude" in f"{record.model} {dig(record.response, 'model')}".lower()
    if not is_claude or record.cache_hit:  # LiteLLM answers a hit from its own cache, for nothing.
        return None
    if record.call_type not in (*_NATIVE, *_OPENAI):
        raise NoVerdict(
            f"LiteLLM's log of a `{record.call_type[:40]}` call lacks the request as Claude got "
            "it. Run `prefixwatch proxy --capture calls.jsonl` behind LiteLLM"
        )
    messages = as_list(record.messages)
    if not messages and record.status != "failure":
        raise BadEntry("its `messages` were left out of the log, or cut short")
    if any(dig(message, "content") == _REDACTED for message in messages):
        raise NoVerdict("LiteLLM redacted its messages. Unset `turn_off_message_logging`")
    labels = Labels(
        provider=_PROVIDERS.get(record.custom_llm_provider or "", ""),
        identity=record.litellm_call_id or "",
        conversation_id=record.session_id or "",
        tenant=as_text(dig(record.metadata, "user_api_key_team_alias")),
    )
    labels.lasted(record.start, record.end)
    request = Request(body=_raw(_request(record, messages)))
    return Entry(request, _response(record), record.start, prefixwatch=labels)


def _request(record: _Record, messages: list[Any]) -> Object:
    body = (record.model_parameters or {}) | {"model": record.model}
    if record.call_type in _OPENAI:
        return body | openai_shape.prompt(messages, as_list(body.get("tools")))
    if messages and dig(messages[0], "role") == "system":
        return body | {"system": messages[0].get("content"), "messages": messages[1:]}
    return body | {"messages": messages}


def _response(record: _Record) -> Response:
    upstream = as_object(dig(record.hidden_params, "additional_headers"))
    headers = {name.removeprefix("llm_provider-"): value for name, value in upstream.items()}
    # With this, the call is known by its message id, as it is behind the gateway.
    headers["x-litellm-call-id"] = record.litellm_call_id
    if record.status == "failure":
        failure = as_object(record.error_information)
        code = as_text(failure.get("error_code"))
        text = record.error_str or failure.get("error_message")
        error = {"error": {"type": failure.get("error_class"), "message": text}}
        return Response(code if code.isdecimal() else 500, headers=headers, body=_raw(error))
    if not dig(record.response, "choices"):
        return Response(headers=headers, body=_raw(record.response or None))
    reply = openai_shape.reply(record.response)
    if record.call_type in _NATIVE:
        # The caller got the blocks in their true order, which the log has lost. Only the first
        # thinking block is sure to have had nothing before it, so the others are left unchecked.
        later = [block for block in reply["content"] if "thinking" in str(dig(block, "type"))][1:]
        reply["content"] = [block for block in reply["content"] if block not in later]
    return Response(200, headers=headers, body=_raw(reply))


def _raw(value: Any) -> Raw:
    return Raw(msgspec.json.encode(value))
