"""Splits a request into its parts. The prompt stays unparsed, as most of it was seen before."""

from base64 import b64decode
from typing import Any

import msgspec
from msgspec import Raw, Struct

from prefixwatch.collector.call import Body
from prefixwatch.collector.wire import converse
from prefixwatch.collector.wire.routes import Route
from prefixwatch.collector.wire.values import (
    UNREADABLE,
    Object,
    as_list,
    as_object,
    as_text,
    decode,
    dig,
    parse,
    repair,
)

_NULL = Raw(b"null")


class Request(Struct, gc=False):
    messages: list[Raw] = []
    system: Raw = _NULL
    tools: Raw = _NULL
    model: Any = None
    anthropic_beta: Any = None
    cache_control: Any = None
    output_config: Any = None
    output_format: Any = None
    speed: Any = None
    inference_geo: Any = None
    thinking: Any = None
    thread: Any = None
    tool_choice: Any = None


class ConverseRequest(Request):
    """Its `messages` are still in Converse's shape. All else is translated."""


class _Converse(Struct, rename="camel"):
    messages: list[Raw] = []
    system: Any = None
    tool_config: Any = None
    output_config: Any = None
    additional_model_request_fields: Any = None


_decode_request = msgspec.json.Decoder(Request).decode
_decode_converse = msgspec.json.Decoder(_Converse).decode


def read_request(route: Route, body: Body) -> Request | None:
    """None if the body is not a request that the API could read."""
    try:
        try:
            return _read(route, body)
        except UNREADABLE:
            return _read(route, repair(body))
    except UNREADABLE:
        return None


def in_messages_shape(request: Request) -> Object:
    """The prompt and the parameters that prefixwatch reads, parsed."""
    fields = msgspec.structs.asdict(request)
    fields["system"], fields["tools"] = parse(request.system), parse(request.tools)
    fields["messages"] = [parse(message) for message in request.messages]
    if isinstance(request, ConverseRequest):
        fields["messages"] = [converse.message(message) for message in fields["messages"]]
    return {name: value for name, value in fields.items() if value is not None}


def _read(route: Route, body: Body) -> Request:
    if route.action == "count_tokens" and route.betas_in_body:
        # Bedrock wraps the request that it is to count.
        wrapped = dig(decode(body), "input")
        if inner := dig(wrapped, "converse"):
            return _from_converse(msgspec.json.encode(inner))
        return _decode_request(b64decode(as_text(dig(wrapped, "invokeModel", "body"))))
    return _from_converse(body) if route.converse else _decode_request(body)


def _from_converse(body: Body) -> ConverseRequest:
    source = _decode_converse(body)
    extra = as_object(source.additional_model_request_fields)
    tools = converse.blocks(dig(source.tool_config, "tools")) + as_list(extra.get("tools"))
    output = as_object(extra.get("output_config"))
    if effort := dig(source.output_config, "effort"):
        output = output | {"effort": effort}
    return ConverseRequest(
        messages=source.messages,
        system=Raw(msgspec.json.encode(converse.blocks(source.system))),
        tools=Raw(msgspec.json.encode(tools)),
        anthropic_beta=extra.get("anthropic_beta"),
        cache_control=extra.get("cache_control"),
        output_config=output or None,
        output_format=dig(source.output_config, "textFormat"),
        speed=extra.get("speed"),
        thinking=extra.get("thinking"),
        tool_choice=extra.get("tool_choice")
        or converse.tool_choice(dig(source.tool_config, "toolChoice")),
    )
