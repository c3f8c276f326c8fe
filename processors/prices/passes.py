"""Splits a request's usage into passes, each of which has one price.

The `charges` view splits stored requests in the same way.
"""

from datetime import UTC, date, datetime
from typing import NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.providers import ANTHROPIC

LONG_CONTEXT_STEP = 100_000
"""Long-context prices start above one or two of these."""

_EPOCH = date(1970, 1, 1).toordinal()


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    web_searches: int = 0

    @property
    def cached(self) -> int:
        return self.cache_read + self.cache_write_5m + self.cache_write_1h

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write_5m + self.cache_write_1h


class PriceClass(NamedTuple):
    """All that decides a rate, beside the day."""

    model: str
    provider: str = ANTHROPIC
    regional: bool = False
    service_tier: str = ""
    speed: str = ""
    inference_geo: str = ""
    long_context: int = 0
    """How many LONG_CONTEXT_STEPs the prompt exceeds, up to two."""
    refusal: str = ""
    """For a refusal before any output, its category or `uncategorized`."""


class Iteration(NamedTuple):
    kind: str
    """The API's type, except `declined` for an attempt that a fallback took over from."""
    model: str
    tokens: Tokens

    @property
    def in_top_level(self) -> bool:
        return self.kind in ("message", "fallback_message")


def top_level(e: Exchange) -> Tokens:
    return Tokens(
        e.input_tokens,
        e.output_tokens,
        e.cache_read_tokens,
        e.cache_write_5m_tokens,
        e.cache_write_1h_tokens,
        e.web_searches,
    )


def iterations(exchange: Exchange) -> list[Iteration]:
    fell_back = any(text.startswith("fallback_message,") for text in exchange.iterations)
    found = []
    for text in exchange.iterations:
        kind, model, *counts = f"{text},".split(",")
        model = model or exchange.model
        if fell_back and kind == "message" and model != exchange.model:
            kind = "declined"
        tokens = Tokens(*(int(count) if count.isdecimal() else 0 for count in counts[:5]))
        found.append(Iteration(kind, model, tokens))
    return found


def passes(exchange: Exchange) -> list[tuple[PriceClass, Tokens]]:
    """Each token is in exactly one."""
    top, listed = top_level(exchange), iterations(exchange) if exchange.iterations else []
    # A sum of short prompts is not a long one, so several passes replace the top level.
    if listed and sum(iteration.in_top_level for iteration in listed) > 1:
        top = Tokens(web_searches=top.web_searches)
    elif listed:
        listed = [iteration for iteration in listed if not iteration.in_top_level]
    found = [(price_class(exchange, exchange.model, top, refused_outright(exchange)), top)]
    for kind, model, tokens in listed:
        declined = kind == "declined" and tokens.output <= 1
        found.append((price_class(exchange, model, tokens, declined), tokens))
    return found


def refused_outright(exchange: Exchange) -> bool:
    """Some platforms count one output token for an empty reply."""
    return exchange.stop_reason == "refusal" and exchange.output_tokens <= 1


def price_class(e: Exchange, model: str, tokens: Tokens, refused: bool = False) -> PriceClass:
    return PriceClass(
        model,
        e.provider,
        e.regional,
        e.service_tier,
        e.speed,
        e.inference_geo,
        min(max(tokens.prompt - 1, 0) // LONG_CONTEXT_STEP, 2),
        (e.stop_category or "uncategorized") if refused else "",
    )


def price_day(exchange: Exchange) -> date:
    """In UTC. A request with no time is priced as of today."""
    seconds = exchange.time_ns // 10**9
    return date.fromordinal(_EPOCH + seconds // 86400) if seconds > 0 else datetime.now(UTC).date()
