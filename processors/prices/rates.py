"""The rate of each kind of token, for a price class on a day. Every pricing rule is here."""

import re
from datetime import date
from operator import mul
from typing import NamedTuple

from prefixwatch.core.models import is_listed
from prefixwatch.processors.prices.list_prices import (
    WEB_SEARCH_USD_PER_THOUSAND,
    Prices,
    lacks_fast_mode,
    list_prices,
)
from prefixwatch.processors.prices.passes import LONG_CONTEXT_STEP, PriceClass, Tokens
from prefixwatch.processors.prices.price_file import (
    OwnPrices,
    cached_until_prices_change,
    price_file,
    real_model,
)

_BATCH, _FAST, _HELD_TO_A_REGION = 0.5, 2, 1.1
_REGIONAL_BEDROCK_ID = re.compile(r"(?!.*global\.).*anthropic\.claude")
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_REFUSALS_BILLED_SINCE = date(2026, 9, 24)
# How a model with no list price charges for its cache, unless the user's file says.
_USUAL_RATIOS = Prices(input=1, output=5, cache_read=0.1, cache_write_5m=1.25, cache_write_1h=2)


class Rates(NamedTuple):
    """USD for one of each of Tokens."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write_5m: float = 0
    cache_write_1h: float = 0
    web_searches: float = 0

    def cost(self, tokens: Tokens) -> float:
        return float(sum(map(mul, self, tokens)))


USUAL_RATES = Rates(*_USUAL_RATIOS)
"""For a model with no price, to tell whether a change would save anything. They are not dollars."""


@cached_until_prices_change
def rates_for(kind: PriceClass, day: date) -> Rates | None:
    """None for a model with no price."""
    file, model = price_file(), real_model(kind.model)
    scope = (kind.model, model), kind.provider, day
    own = next((entry for entry in reversed(file.prices) if entry.covers(*scope)), None)
    prices = list_prices(model, day, kind.long_context * LONG_CONTEXT_STEP + 1)
    if own:
        prices = _overridden(own, list_prices(model, day), prices)
    if prices is None:
        return None
    if kind.refusal and not (kind.refusal in _BILLED_REFUSALS and day >= _REFUSALS_BILLED_SINCE):
        return Rates()
    percent = next((off.percent for off in reversed(file.discounts) if off.covers(*scope)), 0)
    paid = 1 - percent / 100
    search = (
        WEB_SEARCH_USD_PER_THOUSAND if not own or own.web_searches is None else own.web_searches
    )
    factor = paid * _modifiers(kind, model) / 1e6
    return Rates._make([*(price * factor for price in prices), search * paid / 1e3])


def _modifiers(kind: PriceClass, model: str) -> float:
    factor = 1.0
    if kind.service_tier == "batch":
        factor *= _BATCH
    elif kind.speed == "fast" and not lacks_fast_mode(model):
        factor *= _FAST
    if kind.inference_geo == "us":
        factor *= _HELD_TO_A_REGION
    named_regional = _REGIONAL_BEDROCK_ID.match(price_file().names.get(kind.model, ""))
    same_price = is_listed(model, lambda rules: rules.same_price_in_regions)
    if (kind.regional or named_regional) and not same_price:
        factor *= _HELD_TO_A_REGION
    return factor


def _overridden(own: OwnPrices, short: Prices | None, listed: Prices | None) -> Prices | None:
    """Cache prices left out keep their ratio to input, and long prompts their surcharge."""
    if not (short and listed):
        if own.input is None or own.output is None:
            return None
        short = listed = _USUAL_RATIOS
    scale = 1 if own.input is None else own.input / short.input
    prices = []
    for name, base, tiered in zip(Prices._fields, short, listed, strict=True):
        price = getattr(own, name)
        if price is None:
            price = base if name == "output" else base * scale
        prices.append(price * tiered / base)
    return Prices(*prices)
