"""Notices a captured call whose request or response the span builder could not make sense of.

The builder takes what it can and never fails, which is right in an application. In an audit, that
would pass an unread call as a healthy one.
"""

import re

from prefixwatch.collector.call import Call
from prefixwatch.collector.wire.errors import error_kind
from prefixwatch.collector.wire.values import dig, parse
from prefixwatch.core.exchange import Exchange

_CLAUDE_URL = re.compile(r"^$|/v1/messages|anthropic|/model/")
_TOKENS = re.compile(rb'(?:input|prompt)_?tokens\\?"\s*:\s*[1-9]', re.IGNORECASE)


def is_another_api(call: Call, exchange: Exchange) -> bool:
    """A text completion, or a call to some other service with a path like Claude's."""
    if exchange.messages:
        return False
    return not _CLAUDE_URL.search(call.url) or bool(dig(parse(call.request_body), "prompt"))


def unread_request(call: Call, exchange: Exchange) -> str:
    if exchange.error_type:
        return ""  # The API may have refused it for the very reason that it cannot be read.
    if not call.request_body:
        return "the request's body was not captured"
    if not exchange.messages and not exchange.continues_thread:
        return "the request's body is cut off, is not JSON or has no `messages`"
    return ""


def unread_response(call: Call, exchange: Exchange) -> str:
    if exchange.operation != "generate" or was_billed(exchange):
        return ""
    body = bytes(call.response_body).strip()
    if exchange.error_type:
        said = error_kind({"message": body.decode(errors="replace")})
        unread = said == "binding" != exchange.error_kind
    elif exchange.reply or exchange.stop_reason:
        unread = bool(_TOKENS.search(body))
    else:
        unread = body not in (b"", b"{}")
    if not unread:
        return ""
    if body[:1] in b"{[" and parse(body) is not None:
        return "the response's layout is unknown: it is JSON, but not as the API sends it"
    return "the response's body is cut off, or is neither JSON nor a stream of Claude's"


def was_billed(exchange: Exchange) -> bool:
    tokens = exchange.input_tokens + exchange.output_tokens + exchange.cache_read_tokens
    return bool(tokens or exchange.iterations)
