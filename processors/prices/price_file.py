"""The user's own prices, discounts and model names, in the file that PREFIXWATCH_PRICES names."""

import os
import sys
from datetime import date
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from prefixwatch.core.errors import SetupError
from prefixwatch.core.models import model_name

VARIABLE = "PREFIXWATCH_PRICES"

Usd = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Provider = Literal["anthropic", "anthropic.aws", "aws.bedrock", "azure.ai.foundry", "gcp.vertex_ai"]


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


@cache
def price_file() -> PriceFile:
    """Raises SetupError."""
    if not (path := os.environ.get(VARIABLE)):
        return PriceFile()
    try:
        file = msgspec.toml.decode(Path(path).read_text("utf-8-sig"), type=PriceFile)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise SetupError(f"Cannot read the prices in {path}: {error}") from error
    file.names = {model_name(name): model for name, model in file.names.items()}
    return file


def real_model(model: str) -> str:
    """The model behind a name that the user has explained, else the name itself."""
    model_id = price_file().names.get(model)
    return model_name(model_id) if model_id else model
