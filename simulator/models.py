"""What each model checks, reads and caches. Any other model acts like one that predates binding."""

import re
from functools import lru_cache

_5_2 = {"fable-5-2", "mythos-5-2"}
_5_1 = {"fable-5-1", "mythos-5-1"}
_5_0 = {"fable-5", "mythos-5"}
_5_6 = {"opus-5-6", "sonnet-5-6"}

ALWAYS_ENFORCED = _5_6 | _5_2 | {"mythos-5-1"}
CHECKED = ALWAYS_ENFORCED | {"fable-5-1", "opus-5-5", "sonnet-5-5", "haiku-5-5"}
ACCOUNT_BOUND = _5_2 | {"sonnet-5-5", "haiku-5-5", "sonnet-5-6"}
BINDS_MCP_LISTINGS = _5_6 | {"fable-5-2"}

# Who besides the producer can read its thinking. Nothing is published for the 5.6 models.
_READERS: dict[str, set[str]] = {
    **{model: {model} for model in _5_6},
    **dict.fromkeys(_5_2, _5_2),
    **dict.fromkeys(_5_1, _5_1 | _5_2),
    **dict.fromkeys(_5_0, _5_0 | _5_1 | _5_2),
    "opus-5-5": _5_1 | _5_2,
    "opus-5": {"opus-5-5"} | _5_0 | _5_1 | _5_2,
    "sonnet-5-5": {"opus-5-5"} | _5_2,
    "haiku-5-5": {"sonnet-5-5", "opus-5-5"} | _5_2,
}

_MINIMUM_CACHED = {
    **dict.fromkeys(CHECKED | _5_0 | {"opus-5"}, 512),
    "opus-4-7": 2048,
    **dict.fromkeys(("opus-4-5", "opus-4-6", "haiku-4-5"), 4096),
}


@lru_cache(maxsize=256)
def family(model: str) -> str:
    """`claude-sonnet-4-5-20250929` and its alias are both `sonnet-4-5`."""
    match = re.search(r"claude-([a-z]+(?:-\d\b){1,2})", model)
    return match[1] if match else model


def can_read(reader: str, producer: str) -> bool:
    return reader == producer or producer not in _READERS or reader in _READERS[producer]


def default_effort(model: str) -> str:
    return "medium" if model in ("opus-5-5", "opus-5-6", "sonnet-5-6", "haiku-5-5") else "high"


def minimum_cached_tokens(model: str) -> int:
    return _MINIMUM_CACHED.get(model, 1024)
