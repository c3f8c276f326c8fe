"""Which models run the prefix check, and whose thinking each can read."""

import os
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path

import msgspec

from prefixwatch.core.errors import SetupError
from prefixwatch.processors.prices.price_file import real_model


class Rules(msgspec.Struct, forbid_unknown_fields=True):
    checked: list[str] = []
    unchecked: list[str] = []
    account_bound: list[str] = []
    readers: dict[str, list[str]] = {}


@cache
def load_rules() -> list[Rules]:
    """The user's rules, which win, and then ours."""
    paths = [os.environ.get("PREFIXWATCH_MODELS"), Path(__file__).with_name("models.toml")]
    return [_read(Path(path)) for path in paths if path]


@lru_cache(maxsize=1024)
def runs_check(model: str) -> bool | None:
    """None for a model that no rule names."""
    model = real_model(model)
    for rules in load_rules():
        if _matches(model, rules.checked):
            return True
        if _matches(model, rules.unchecked):
            return False
    return None


@lru_cache(maxsize=1024)
def can_read(reader: str, producer: str) -> bool:
    reader, producer = real_model(reader), real_model(producer)
    for rules in load_rules():
        if producer in rules.readers:
            return reader == producer or _matches(reader, rules.readers[producer])
    return True


@lru_cache(maxsize=1024)
def is_account_bound(model: str) -> bool:
    return any(_matches(real_model(model), rules.account_bound) for rules in load_rules())


def _matches(model: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(model, pattern) for pattern in patterns)


def _read(path: Path) -> Rules:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=Rules)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise SetupError(f"Cannot read the model rules in {path}: {error}") from error
