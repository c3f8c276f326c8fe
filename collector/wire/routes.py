"""What a URL says about a call: the platform, the operation and perhaps the model."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import unquote

from prefixwatch.core.providers import (
    ANTHROPIC,
    BEDROCK,
    CLAUDE_ON_AWS,
    CLAUDE_ON_GOOGLE,
    FOUNDRY,
    VERTEX,
)

Action = Literal["generate", "count_tokens", "create_batch", "batch_results"]

_URL = re.compile(r"(?:\w+://([^/?#]*))?([^?#]*)")
_MESSAGES = re.compile(r"/messages(/count_tokens|/batches|/batches/([\w-]+)/results)?/?$")
_BEDROCK = re.compile(
    r"/model/(.+)/(invoke|invoke-with-response-stream|converse|converse-stream|count-tokens)$"
)
_VERTEX = re.compile(
    r"/locations/([^/]+)/publishers/anthropic/models/([^/]+):(?:rawPredict|streamRawPredict)$"
)
# These ARNs do not say whose model they stand for.
_MAY_BE_CLAUDE = re.compile(r"claude|:application-inference-profile/|:provisioned-model/")
_HOSTS = {
    "bedrock-mantle": BEDROCK,
    "aws-external-anthropic": CLAUDE_ON_AWS,
    "claude.googleapis.com": CLAUDE_ON_GOOGLE,
    ".azure.com": FOUNDRY,
}


class Route(NamedTuple):
    action: Action
    provider: str
    model: str = ""
    converse: bool = False
    betas_in_body: bool = False
    location: str = ""
    batch_id: str = ""

    @property
    def is_single(self) -> bool:
        """One request with its reply, and no part of a batch."""
        return self.action in ("generate", "count_tokens")

    def is_regional(self, model_id: str) -> bool:
        """Whether the call is held to a region, which costs more."""
        if self.provider == BEDROCK:
            return "claude" in model_id and "global." not in model_id
        return self.location not in ("", "global")


@lru_cache(maxsize=256)
def find_route(method: str, url: str, provider: str = "") -> Route | None:
    """None for traffic that neither generates with Claude nor counts its tokens.

    Give `provider` where it is known, since a gateway's host name hides it.
    """
    parts = _URL.match(url or "/messages")
    assert parts  # every part of the pattern is optional
    route = _route(parts[1] or "", unquote(parts[2]))
    if route and method.upper() == ("GET" if route.action == "batch_results" else "POST"):
        return route._replace(provider=provider or route.provider)
    return None


def _route(host: str, path: str) -> Route | None:
    if match := _MESSAGES.search(path):
        if "/threads/" in path:  # OpenAI's Assistants API
            return None
        provider = next((name for mark, name in _HOSTS.items() if mark in host), ANTHROPIC)
        if match[2]:
            return Route("batch_results", provider, batch_id=match[2])
        if match[1] == "/batches":
            return Route("create_batch", provider)
        return Route("count_tokens" if match[1] else "generate", provider)
    if (match := _BEDROCK.search(path)) and _MAY_BE_CLAUDE.search(match[1]):
        action: Action = "count_tokens" if match[2] == "count-tokens" else "generate"
        return Route(action, BEDROCK, match[1], match[2].startswith("converse"), betas_in_body=True)
    if match := _VERTEX.search(path):
        if match[2] == "count-tokens":
            return Route("count_tokens", VERTEX, location=match[1])
        return Route("generate", VERTEX, match[2], location=match[1])
    return None
