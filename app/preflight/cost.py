"""What a preflight is likely to cost, before any request is sent."""

import time

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.models import model_name
from prefixwatch.core.money import usd
from prefixwatch.core.providers import ANTHROPIC
from prefixwatch.preflight.conversation import MAX_TOKENS
from prefixwatch.processors.prices.totals import totals_of

REQUESTS = 14
"""At most, retries aside. One of them goes to the other model."""

_INPUT_TOKENS = 1200
_OUTPUT_TOKENS = 250


def cost_line(model: str, other_model: str) -> str:
    models = [model] * (REQUESTS - 1) + [other_model]
    likely, most = (totals_of(_requests(models, n), ()) for n in (_OUTPUT_TOKENS, MAX_TOKENS))
    if likely.unpriced_requests:
        tokens = REQUESTS * (_INPUT_TOKENS + _OUTPUT_TOKENS)
        cost = f"about {tokens:,} tokens, whose price is unknown"
    else:
        cost = f"about {usd(likely.cost_usd)}, or {usd(most.cost_usd)} at the longest replies"
    return f"Up to {REQUESTS} short requests to {model} and {other_model}. Likely cost: {cost}."


def _requests(models: list[str], output_tokens: int) -> list[Exchange]:
    return [
        Exchange(
            key=key,
            time_ns=time.time_ns(),
            status=200,
            provider=ANTHROPIC,
            model=model_name(model),
            input_tokens=_INPUT_TOKENS,
            output_tokens=output_tokens,
        )
        for key, model in enumerate(models)
    ]
