"""Whether a request read less than its predecessor left for it, and what that cost."""

from collections.abc import Sequence

from prefixwatch.core.causes import MissCause
from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import (
    MODEL_MISMATCH,
    ORGANIZATION_MISMATCH,
    PREFIX_MISMATCH,
    CacheMiss,
    Mismatch,
)
from prefixwatch.core.fingerprints.columns import Blocks
from prefixwatch.core.fingerprints.records import Kind, whole_records
from prefixwatch.processors.advice.cache_fixes import fix_for
from prefixwatch.processors.analysis.cache.causes import HOUR, explain, seconds_between
from prefixwatch.processors.analysis.cache.prompts import Pair
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.origins import produced_history
from prefixwatch.processors.prices.passes import (
    Tokens,
    iterations,
    price_class,
    price_day,
    refused_outright,
    top_level,
)
from prefixwatch.processors.prices.rates import rates_for
from prefixwatch.processors.prices.totals import bill, dollars

_CLOCK_SKEW_SECONDS = 60
_REASONS: dict[MissCause, str] = {
    "prefix_edited": PREFIX_MISMATCH,
    "model_switched": MODEL_MISMATCH,
    "cheaper_model": MODEL_MISMATCH,
    "workspace_switched": ORGANIZATION_MISMATCH,
}
_SEVERAL_PASSES = {Kind.SERVER_TOOL_USE, Kind.SERVER_TOOL_RESULT, Kind.COMPACTION}


def cache_miss(
    exchange: Exchange, request: History | None, predecessor: Exchange, links: Links
) -> Step[CacheMiss | None]:
    """`request` is None where the exchange's history cannot be read, or the server holds it."""
    gap = seconds_between(predecessor, exchange)
    if exchange.operation != "generate" or not exchange.succeeded:
        return None
    if gap is not None and not -_CLOCK_SKEW_SECONDS <= gap <= HOUR:
        return None
    left, used = _pass_that_left(predecessor), _pass_that_read(exchange)
    if not left or not used or used.cache_read >= left.cached:
        return None

    earlier = request and (yield from produced_history(request, predecessor, links))
    pair = Pair(earlier, request) if earlier and request else None
    remaining = pair.remaining_share(left.prompt) if pair else 1
    missed = min(round(left.cached * remaining) - used.cache_read, used.prompt - used.cache_read)
    if missed <= 0:
        return None
    why, whole = explain(exchange, predecessor, pair), bill(exchange)
    return CacheMiss(
        **why._asdict(),
        fix=fix_for(why.cause, why.edit, why.also),
        missed_tokens=missed,
        wasted_usd=over_read_price(exchange, used, missed),
        estimated=remaining < 1,
        api_diagnosis=exchange.cache_miss_reason,
        cost_usd=dollars(whole.cost),
        prompt_tokens=whole.prompt,
        cache_read_tokens=whole.read,
    )


def mismatch_behind(miss: CacheMiss, mismatches: Sequence[Mismatch]) -> Mismatch | None:
    """The one mismatch of the same request that shares the miss's cause, and so bears its cost."""
    for mismatch in mismatches:
        broke_chain = mismatch.cause == "predecessor_missing"
        if mismatch.reason == _REASONS.get(miss.cause) or (
            miss.cause == "thinking_removed"
            and (broke_chain or mismatch.reason == miss.dropped_for)
        ):
            return mismatch
    return None


def _pass_that_read(exchange: Exchange) -> Tokens | None:
    """The usage of the one pass that began with the prompt as sent, if it is known."""
    listed = [it for it in iterations(exchange) if it.in_top_level or it.kind == "compaction"]
    if listed and (len(listed) > 1 or not listed[0].in_top_level):
        return listed[0].tokens
    return top_level(exchange) if listed or had_one_pass(exchange) else None


def _pass_that_left(exchange: Exchange) -> Tokens | None:
    """The first pass over the context that its successor continues, so after any compaction."""
    first = None
    for iteration in iterations(exchange):
        if iteration.kind == "compaction":
            first = None
        elif iteration.in_top_level and first is None:
            first = iteration.tokens
    return first or (top_level(exchange) if had_one_pass(exchange) else None)


def had_one_pass(exchange: Exchange) -> bool:
    whole = whole_records(exchange.reply)
    return not exchange.web_searches and _SEVERAL_PASSES.isdisjoint(Blocks.of(whole).kinds)


def over_read_price(exchange: Exchange, used: Tokens, missed: int) -> float | None:
    """What the missed tokens cost this request, less what reading them would have."""
    kind = price_class(exchange, exchange.model, used, refused_outright(exchange))
    rates = rates_for(kind, price_day(exchange))
    if rates is None:
        return None
    one_hour = min(missed, used.cache_write_1h)
    five_minutes = min(missed - one_hour, used.cache_write_5m)
    paid = Tokens(missed - one_hour - five_minutes, 0, 0, five_minutes, one_hour)
    return dollars(rates.cost(paid) - missed * rates.cache_read)
