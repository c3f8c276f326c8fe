"""Anthropic's list prices, from the data bundled with genai-prices. Nothing is fetched."""

from datetime import UTC, date, datetime, time
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from prefixwatch.core.models import priced_as

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_FIELDS = (
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
)
WEB_SEARCH_USD_PER_THOUSAND = 10.0


class Prices(NamedTuple):
    """USD for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float


def list_prices(model: str, day: date, prompt_tokens: int = 0) -> Prices | None:
    if (listed := _find(model)) is None:
        return None
    prices = listed.get_prices(datetime.combine(day, time(), UTC))
    found = []
    for field in _FIELDS:
        # The oldest models have no cache, so nothing is read or written at these prices.
        price: Any = getattr(prices, field) or prices.input_mtok
        if tiers := getattr(price, "tiers", None):
            reached = [tier.price for tier in tiers if prompt_tokens > tier.start]
            price = reached[-1] if reached else price.base
        found.append(float(price))
    return Prices(*found)


def lacks_fast_mode(model: str) -> bool:
    listed = _find(model)
    variants = listed.price_variants or () if listed else ()
    return listed is not None and all(variant.when != {"speed": "fast"} for variant in variants)


@lru_cache(maxsize=1024)
def _find(model: str) -> "ModelInfo | None":
    return _anthropic().find_model(priced_as(model))


@cache
def _anthropic() -> "Provider":
    # Importing takes over half a second, so it waits until there is something to price.
    from genai_prices.data import providers

    return next(provider for provider in providers if provider.id == "anthropic")
