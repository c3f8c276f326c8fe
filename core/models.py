"""One name for a model, whichever platform serves it, and the facts about it in models.toml."""

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from prefixwatch.core import settings
from prefixwatch.core.errors import SetupError

_NAME = re.compile(r"(claude-[a-z0-9-]+?)(?:-latest|[-@]\d{8})?(?:-v\d+(?::\w+)*)?(?:@\w+)?$")
# Aggregators write a version with a dot, put it before or after the family, and add a variant.
_FAMILY = "opus|sonnet|haiku|fable|mythos"
_AGGREGATED = re.compile(
    rf"claude-(?:(?P<before>{_FAMILY})-)?(?P<major>\d)(?:[.-](?P<minor>\d))?"
    rf"(?(before)|-(?P<after>{_FAMILY}))(?:-latest|-\d{{8}})?(?::[a-z]+|\[1m\])?$"
)
_ARN = re.compile(r"arn:[\w-]*:[\w-]*:[\w-]*:\d*:")


class Rules(msgspec.Struct, forbid_unknown_fields=True):
    """What a PREFIXWATCH_MODELS file may hold. models.toml explains each field."""

    checked: list[str] = []
    unchecked: list[str] = []
    account_bound: list[str] = []
    forgets_thinking: list[str] = []
    same_price_in_regions: list[str] = []
    readers: dict[str, list[str]] = {}
    minimum_cached_tokens: dict[str, Annotated[int, msgspec.Meta(ge=0)]] = {}
    priced_as: dict[str, str] = {}


class _Bundled(Rules):
    default_effort: dict[str, str] = {}
    """Fingerprints depend on it and must agree on every machine, so users cannot change it."""


T = TypeVar("T")
R = TypeVar("R", bound=Rules)


@lru_cache(maxsize=1024)
def model_name(model_id: str) -> str:
    """Drops platform prefixes, dates and versions. An id that hides its model is kept."""
    if match := _AGGREGATED.search(model_id.lower()):
        version = "-".join(filter(None, match.group("major", "minor")))
        if match["after"] and match["major"] < "4":
            return f"claude-{version}-{match['after']}"
        return f"claude-{match['before'] or match['after']}-{version}"
    match = _NAME.search(model_id)
    return match[1] if match else without_account(model_id)


@lru_cache(maxsize=1024)
def without_account(model_id: str) -> str:
    """Of an ARN, only the resource, such as `application-inference-profile/abc123`."""
    return _ARN.sub("", model_id)


@cache
def load_rules() -> list[Rules]:
    """The user's rules, which win, and then ours. Raises SetupError."""
    path = settings.read("MODELS")
    return [_read(Path(path), Rules), bundled_rules()] if path else [bundled_rules()]


@lru_cache(maxsize=1024)
def default_effort(model: str) -> str:
    return _value(model, [bundled_rules().default_effort]) or "high"


@lru_cache(maxsize=1024)
def minimum_cached_tokens(model: str) -> int:
    return _value(model, [rules.minimum_cached_tokens for rules in load_rules()]) or 0


@lru_cache(maxsize=1024)
def forgets_thinking(model: str) -> bool:
    return is_listed(model, lambda rules: rules.forgets_thinking)


def priced_as(model: str) -> str:
    return _value(model, [rules.priced_as for rules in load_rules()]) or model


def is_listed(model: str, among: Callable[[Rules], list[str]]) -> bool:
    """Whether the user's list or ours names the model."""
    return any(matches(model, among(rules)) for rules in load_rules())


def matches(model: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(model, pattern) for pattern in patterns)


def _value(model: str, tables: list[Mapping[str, T]]) -> T | None:
    """Of the first pattern that matches."""
    entries = (entry for table in tables for entry in table.items())
    return next((value for pattern, value in entries if fnmatchcase(model, pattern)), None)


@cache
def bundled_rules() -> _Bundled:
    return _read(Path(__file__).with_name("models.toml"), _Bundled)


def _read(path: Path, shape: type[R]) -> R:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=shape)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise SetupError(f"Cannot read the model rules in {path}: {error}") from error
