"""The user's own prices, discounts and model names, in the file that PREFIXWATCH_PRICES names."""

import os
import sys
from collections.abc import Callable
from datetime import date
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from prefixwatch.core.errors import SetupError
from prefixwatch.core.models import model_name

VARIABLE = "PREFIXWATCH_PRICES"

Usd = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Provider = Literal[
    "anthropic",
    "anthropic.aws",
    "anthropic.gcp",
    "aws.bedrock",
    "azure.ai.foundry",
    "gcp.vertex_ai",
]


class Scope(Struct, kw_only=True, forbid_unknown_fields=True):
    model: str = "*"
    provider: Provider | None = None
    since: date = date.min
    until: date = date.max

    def covers(self, models: tuple[str, ...], provider: str, day: date) -> bool:
        return (
            any(fnmatchcase(model, model_name(self.model)) for model in models)
            and self.provider in (None, provider)
            and self.since <= day <= self.until
        )


class OwnPrices(Scope, kw_only=True):
    model: str
    input: Usd | None = None
    output: Usd | None = None
    cache_read: Usd | None = None
    cache_write_5m: Usd | None = None
    cache_write_1h: Usd | None = None
    web_searches: Usd | None = None


class Discount(Scope, kw_only=True):
    percent: Annotated[float, Meta(ge=0, le=100)]


class PriceFile(Struct, forbid_unknown_fields=True):
    names: dict[str, str] = {}
    """The model id behind each Foundry deployment or Bedrock profile."""
    prices: list[OwnPrices] = []
    discounts: list[Discount] = []


F = TypeVar("F", bound=Callable[..., object])

_chosen: PriceFile | None = None
_caches: list[Any] = []


def cached_until_prices_change(function: F) -> F:
    """For a function whose result depends on `price_file`."""
    _caches.append(lru_cache(maxsize=16384)(function))
    return cast(F, _caches[-1])


def use_prices(file: PriceFile | None) -> None:
    """Puts these prices in force in this process. None goes back to those of the environment."""
    global _chosen
    _chosen = file
    for cached in _caches:
        cached.cache_clear()


@cached_until_prices_change
def price_file() -> PriceFile:
    """The prices in force. Raises SetupError."""
    return _chosen or from_environment() or PriceFile()


def from_environment() -> PriceFile | None:
    """Reads the file afresh. None if the variable is unset. Raises SetupError."""
    if not (path := os.environ.get(VARIABLE)):
        return None
    try:
        file = msgspec.toml.decode(Path(path).read_text("utf-8-sig"), type=PriceFile)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise SetupError(f"Cannot read the prices in {path}: {error}") from error
    file.names = {model_name(name): model for name, model in file.names.items()}
    return file


def real_model(model: str) -> str:
    """The model behind a name that the user has explained, else the name itself."""
    name = model_name(model)  # An older version stored aggregators' ids as they were sent.
    return model_name(price_file().names.get(name, name))
