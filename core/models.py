"""One name for a model, whichever platform serves it."""

import re
from functools import lru_cache

_NAME = re.compile(r"(claude-[a-z0-9-]+?)(?:-latest|[-@]\d{8})?(?:-v\d+(?::\d+)?)?(?:@\w+)?$")


@lru_cache(maxsize=1024)
def model_name(model_id: str) -> str:
    """Drops platform prefixes, dates and versions. An id that hides its model is kept."""
    match = _NAME.search(model_id)
    return match[1] if match else model_id
