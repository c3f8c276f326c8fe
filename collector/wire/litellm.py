"""Gives a call the same key in front of LiteLLM and behind it, so that it counts once."""

from prefixwatch.collector.call import Call
from prefixwatch.collector.wire.values import Object, as_label


def sent_by_litellm(call: Call) -> bool:
    agent = str(call.request_headers.get("user-agent", ""))
    return agent.startswith("litellm/") and not _answered_by_litellm(call)


def shared_id(call: Call, reply: Object) -> str:
    """The message id, on either side of LiteLLM, which drops the request id of a plain reply.

    Elsewhere it is empty: a mock or a cassette may repeat one message id for many requests.
    """
    return as_label(reply.get("id")) if _answered_by_litellm(call) or sent_by_litellm(call) else ""


def _answered_by_litellm(call: Call) -> bool:
    return "x-litellm-call-id" in call.response_headers
