"""One name for a model, whichever platform serves it, and what it does by default."""

import re
from functools import lru_cache

_NAME = re.compile(r"(claude-[a-z0-9-]+?)(?:-latest|[-@]\d{8})?(?:-v\d+(?::\w+)*)?(?:@\w+)?$")
_ARN = re.compile(r"arn:[\w-]*:[\w-]*:[\w-]*:\d*:")
_MEDIUM_EFFORT = ("claude-opus-5-5", "claude-haiku-5-5")


@lru_cache(maxsize=1024)
def model_name(model_id: str) -> str:
    """Drops platform prefixes, dates and versions. An id that hides its model is kept."""
    match = _NAME.search(model_id)
    return match[1] if match else without_account(model_id)


@lru_cache(maxsize=1024)
def without_account(model_id: str) -> str:
    """Of an ARN, only the resource, such as `application-inference-profile/abc123`."""
    return _ARN.sub("", model_id)


def default_effort(model: str) -> str:
    return "medium" if model in _MEDIUM_EFFORT else "high"
