"""Sends a request through the gateway, and reads the answer as the hook would."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import urllib3

from prefixwatch.collector.builder import Builder, read_content
from prefixwatch.collector.call import Call
from prefixwatch.collector.rewrite.beta import header_with_beta
from prefixwatch.collector.wire.errors import error_kind
from prefixwatch.collector.wire.values import Object, as_list, as_object, as_text, dig
from prefixwatch.core.errors import SetupError
from prefixwatch.core.exchange import Exchange

_VERSION = "2023-06-01"
_TIMEOUT = urllib3.Timeout(connect=10, read=180)
_NOT_SERVED = (401, 403, 404, 408, 429, 503, 504, 529)
"""These say nothing of how the gateway treats thinking."""
_RETRY = urllib3.Retry(
    3,
    connect=0,
    read=0,
    other=0,
    status_forcelist=[429, 500, 502, 503, 529],
    allowed_methods=None,
    backoff_factor=1,
    raise_on_status=False,
)


class Answer(NamedTuple):
    exchange: Exchange
    content: list[Object]
    error: str
    lacks_beta: bool
    """The API says so. The exchange would doubt it, since the beta was sent."""

    @property
    def reasons(self) -> set[str]:
        return set(self.exchange.transformation_reasons)

    def __str__(self) -> str:
        if self.exchange.status != 200 or self.error:
            return f"{self.exchange.status} {self.exchange.diagnosis or self.error[:200]}".strip(
                " ."
            )
        if self.exchange.transformations < 0:
            return "200 with no input_transformations"
        return f"200 with input_transformations of [{', '.join(sorted(self.reasons))}]"


class Request(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: bytes


class Client:
    """For the Messages API. A client of another API overrides `request`."""

    def __init__(self, base_url: str, headers: Mapping[str, str]) -> None:
        self.base_url, self.headers = base_url.rstrip("/"), headers

    def request(self, body: Object) -> Request:
        """`body` is always written as for the Messages API."""
        root = self.base_url.removesuffix("/messages").removesuffix("/v1")
        headers = {
            "content-type": "application/json",
            "anthropic-version": _VERSION,
            **self.headers,
        }
        headers["anthropic-beta"] = header_with_beta(headers.get("anthropic-beta", ""))
        return Request(f"{root}/v1/messages", headers, msgspec.json.encode(body))

    def send(self, body: Object) -> Answer:
        """Raises SetupError if the gateway cannot be used at all."""
        request = self.request(body)
        call = Call(url=request.url, request_body=request.body)
        try:
            # A redirect would take the key to a host that the user did not name.
            response = urllib3.request(
                "POST",
                request.url,
                body=request.body,
                headers=request.headers,
                timeout=_TIMEOUT,
                retries=_RETRY,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            cause = getattr(cause.__cause__, "strerror", None) or cause
            raise SetupError(f"The gateway does not answer: {cause}") from error
        except ValueError:
            raise SetupError("A key or --header has a character that HTTP forbids.") from None
        call.status, call.response_body = response.status, response.data
        [exchange], (_, reply) = Builder("preflight").build(call), read_content(call)
        content = [as_object(block) for block in as_list(reply.get("content"))]
        message = as_text(dig(reply, "error", "message"))
        for name in ("x-api-key", "authorization"):
            if key := self.headers.get(name, "").removeprefix("Bearer "):
                message = message.replace(key, "[key]")
        answer = Answer(exchange, content, message, error_kind(reply) == "beta_missing")
        if response.status in _NOT_SERVED:
            fix = "Check the URL, the keys and the models, or run it again."
            raise SetupError(f"A request to {body['model']} got {answer}. {fix}")
        return answer
