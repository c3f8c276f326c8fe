"""Savings that no comparison of two turns can find. They are estimates, kept apart from waste."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from prefixwatch.processors.prices.rates import Rates
from prefixwatch.processors.prices.totals import dollars
from prefixwatch.processors.reports.deploys import Deploy, Key
from prefixwatch.processors.reports.model import Opportunity, OpportunityKind
from prefixwatch.processors.reports.sample import Sample

# A conversation that has just begun has written more than it has read.
_FEWEST_REQUESTS = 3
# For a model with no price, to tell only whether there is something to save.
_USUAL_RATES = Rates(input=1, cache_read=0.1, cache_write_5m=1.25, cache_write_1h=2)
_FIXES = {
    "no_breakpoint": (
        "Put `cache_control` on the last block of `system`. For conversations, also set a "
        "top-level `cache_control`."
    ),
    "under_minimum": (
        "Move the breakpoint further on, or add stable content before it, such as examples, until "
        "the prefix reaches the minimum."
    ),
    "system_varies": (
        "Move what varies out of `system`, or into a block of its own after a breakpoint on the "
        "part that all conversations share."
    ),
    "writes_never_read": (
        "Put the last breakpoint at the end of what later requests repeat, not after what is new "
        "in each. If nothing repeats, remove `cache_control`."
    ),
}


class _Found(NamedTuple):
    kind: OpportunityKind
    tokens: float
    saving: float
    detail: str


def opportunities(
    deploys: Mapping[Key, Deploy], samples: Mapping[Key, Sample]
) -> list[Opportunity]:
    """The largest saving first."""
    found = [
        Opportunity(
            kind=kind,
            service=key[0],
            version=key[1],
            model=key[2],
            tokens=round(tokens),
            saving_usd=dollars(saving) if deploy.rates else None,
            detail=detail,
            fix=_FIXES[kind],
        )
        for key, deploy in deploys.items()
        for kind, tokens, saving, detail in _find(deploy, samples.get(key))
    ]
    return sorted(found, key=lambda o: (-(o.saving_usd or 0), -o.tokens, o.service, o.version))


def _find(deploy: Deploy, seen: Sample | None) -> Iterator[_Found]:
    rates = deploy.rates or _USUAL_RATES
    written = deploy.written_5m + deploy.written_1h
    spent = deploy.written_5m * rates.cache_write_5m + deploy.written_1h * rates.cache_write_1h
    write_rate = spent / written if written else rates.cache_write_5m
    # Each token read may have been written once, so at least this many never were read.
    unread = float(written - deploy.read - deploy.missed)
    if seen:
        scale = deploy.prompt / seen.prompt_tokens
        unread -= scale * (seen.unshared_written + seen.unmarked_rewritten)
        for found in _in_sample(seen, rates, write_rate):
            yield found._replace(tokens=found.tokens * scale, saving=found.saving * scale)
    if deploy.requests >= _FEWEST_REQUESTS and unread > written / 2:
        detail = f"at least {unread / written:.0%} of the tokens written to the cache were not read"
        yield _Found("writes_never_read", unread, unread * (write_rate - rates.input), detail)


def _in_sample(seen: Sample, rates: Rates, write_rate: float) -> Iterator[_Found]:
    premium, read = rates.cache_write_5m - rates.input, rates.cache_read
    saving = seen.unmarked_repeated * (rates.input - read) - seen.unmarked_to_write * premium
    tokens = seen.unmarked_rewritten + (seen.unmarked_repeated if saving > 0 else 0)
    if tokens:
        saving = max(saving, 0) + seen.unmarked_rewritten * (write_rate - read)
        repeated = tokens / seen.prompt_tokens
        detail = f"{repeated:.0%} of prompt tokens repeat a recent prefix that has no breakpoint"
        yield _Found("no_breakpoint", tokens, saving, detail)
    if seen.short_requests:
        saving = seen.short_repeated * rates.input - seen.short_to_read * read
        detail = (
            f"a breakpoint is set but nothing is cached: the model's minimum is "
            f"{seen.minimum_tokens:,} tokens, and about "
            f"{seen.short_repeated / seen.short_requests:,.0f} repeat"
        )
        saving = max(saving - seen.short_to_write * premium, 0)
        yield _Found("under_minimum", seen.short_repeated, saving, detail)
    if tokens := seen.unshared_written + seen.unshared_sent:
        paid = seen.unshared_written * write_rate + seen.unshared_sent * rates.input
        detail = f"line {seen.varying_line} of `system` differs between conversations"
        yield _Found("system_varies", tokens, paid - tokens * read, detail)
