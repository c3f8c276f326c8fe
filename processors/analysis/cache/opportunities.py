"""What the same prompts would have saved with other breakpoints, another TTL or other timing.

`audit` and the pipeline both call `replay_deploy`. It sorts the requests into lots (lots.py),
replays each lot (replay.py), and looks for the cheapest plan (search.py). savings.py adds up the
cells that it returns.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import fsum
from operator import attrgetter
from typing import NamedTuple

from prefixwatch.core.dimensions import COARSE
from prefixwatch.core.exchange import Exchange, order
from prefixwatch.processors.analysis.cache.causes import FIVE_MINUTES, HOUR
from prefixwatch.processors.analysis.cache.cells import Cell, Sums
from prefixwatch.processors.analysis.cache.lengths import Lengths
from prefixwatch.processors.analysis.cache.lots import lots
from prefixwatch.processors.analysis.cache.misses import over_read_price
from prefixwatch.processors.analysis.cache.outside import FindLater
from prefixwatch.processors.analysis.cache.plans import Plan
from prefixwatch.processors.analysis.cache.replay import Paid, Replay
from prefixwatch.processors.analysis.cache.sampling import Unsampled, variance
from prefixwatch.processors.analysis.cache.search import LEAST_GAIN, best_plan
from prefixwatch.processors.analysis.cache.sent import Sent, replayable
from prefixwatch.processors.analysis.cache.wording import (
    RESUMED_COLD,
    Advice,
    advise,
    too_short_to_pad,
)
from prefixwatch.processors.prices.passes import price_class, price_day, top_level
from prefixwatch.processors.prices.rates import USUAL_RATES, rates_for

TTL_CAUSES = ("ttl_expired", "ttl_downgraded")
"""A longer TTL makes every write dearer, so only the replay can say what ending these saves."""

deploy_of = attrgetter(*COARSE)
_UNMARKED = Plan(ending="unmark_all")


class Missed(NamedTuple):
    """What was measured of a request's cache miss."""

    cause: str
    tokens: int
    wasted_usd: float | None


class Earlier(NamedTuple):
    """The turn that a request continues."""

    began: float
    cached_tokens: int


class Sample(NamedTuple):
    """Whole conversations of one deploy: one service, environment, version and model."""

    exchanges: Sequence[Exchange]
    """One sighting of each generation attempt."""
    misses: Mapping[int, Missed]
    """By request key."""
    earlier: Mapping[int, Earlier]
    """By `previous_link`."""
    all_tokens: int
    """The top-level prompt tokens of the deploy, in and out of the sample."""
    moments: Mapping[int, int]
    """When those requests began, as sampling.Unsampled takes it. Not needed if all are here."""
    find_later: FindLater


def replay_deploy(sample: Sample) -> list[Cell]:
    """A cell for each request, and one more for each that was resumed on a cold cache."""
    tokens: Counter[int] = Counter()
    for exchange in sample.exchanges:
        tokens[exchange.conversation] += top_level(exchange).prompt
    share = min(tokens.total() / max(sample.all_tokens, 1), 1) if tokens.total() else 1
    cells, unsampled = [], Unsampled(share, sample.moments)
    for exchanges in lots(sorted(sample.exchanges, key=order)):
        advice, figures = _replay_lot(exchanges, sample, unsampled, len(tokens))
        savings: dict[int, float] = defaultdict(float)
        for exchange in exchanges:
            savings[exchange.conversation] += figures[exchange.key].get("saving_usd", 0)
        spread = variance(savings, tokens, share) / len(exchanges)
        for exchange in exchanges:
            scaled = {name: value / share for name, value in figures[exchange.key].items()}
            counts = _sampled(share) | _turn_counts(exchange)
            cells.append(_cell(exchange, advice, Sums(**scaled, **counts, variance=spread)))
    return cells + list(_resumed_cold(sample, share))


_Figures = dict[int, dict[str, float]]
"""By request key, fields of Sums that are still to be scaled."""


def _replay_lot(
    exchanges: list[Exchange], sample: Sample, unsampled: Unsampled, conversations: int
) -> tuple[Advice | None, _Figures]:
    figures: _Figures = {exchange.key: {} for exchange in exchanges}
    requests = list(replayable(exchanges))
    lengths = Lengths(requests)
    fitting = list(filter(lengths.fits_usage, requests))
    # With no price, the model may be one whose minimum is higher than we think.
    ignored = len(fitting) < len(requests) and all(r.priced and not r.used.cached for r in requests)
    if not (requests := requests if ignored else fitting):
        return None, figures
    for sent in requests:
        if earlier := sample.earlier.get(sent.exchange.previous_link):
            sent.gap = sent.began - earlier.began

    replay = Replay(requests, lengths, unsampled, conversations)
    mended = {
        key: miss.tokens
        for key in figures
        if (miss := sample.misses.get(key)) and miss.cause not in TTL_CAUSES
    }
    actual = replay.calibrate(_UNMARKED if ignored else Plan(), mended)
    for sent in requests:
        figures[sent.exchange.key]["replayed_tokens"] = sent.prompt
    _add_ttl_costs(replay, figures)

    spent = fsum(paid.usd for paid in actual)
    unseen = [e for e in exchanges if not figures[e.key] and e.cache_read_tokens]
    plan = best_plan(replay, spent, fsum(map(_saved_by_reads, unseen)), sample.find_later)
    better = replay.run(plan) or actual
    savings = [was.usd - now.usd for was, now in zip(actual, better, strict=True)]
    if fsum(savings) <= LEAST_GAIN * spent:
        return _too_short(replay, figures), figures
    _add_savings(requests, actual, better, sample.misses, figures)
    example = requests[savings.index(max(savings))]
    return advise(plan, replay, example, spent, ignored), figures


def _add_savings(
    requests: list[Sent],
    actual: list[Paid],
    better: list[Paid],
    misses: Mapping[int, Missed],
    figures: _Figures,
) -> None:
    own = [figures[sent.exchange.key] for sent in requests]
    reads_more = sum(paid.read for paid in better) > sum(paid.read for paid in actual) + 1
    for sent, was, now, fields in zip(requests, actual, better, own, strict=True):
        saving, read = was.usd - now.usd if sent.priced else 0, now.read - was.read
        written = sent.prompt - was.uncached - was.read
        miss = misses.get(sent.exchange.key)
        claimed = miss if miss and miss.cause in TTL_CAUSES else Missed("", 0, 0)
        fields |= {
            "requests": 1,
            "unpriced": not sent.priced,
            "tokens": read if reads_more else written,
            "saving_usd": saving,
            "further_usd": saving - min(max(saving, 0), claimed.wasted_usd or 0),
            "further_tokens": read - min(max(read, 0), claimed.tokens),
        }
    # A plan may save less than the misses that it ends, which then are all that is avoidable.
    for name in ("further_usd", "further_tokens"):
        if fsum(fields[name] for fields in own) < 0:
            for fields in own:
                fields[name] = 0


def _add_ttl_costs(replay: Replay, figures: _Figures) -> None:
    """What the cached tokens would have cost with every breakpoint at 5m, and at 1h."""
    requests = replay.requests
    if not (replay.timed and any(sent.used.cached and sent.priced for sent in requests)):
        return
    ttls = {ttl for sent in requests for ttl in sent.marks.values()}
    short = Plan() if ttls == {FIVE_MINUTES} else Plan(ttl="5m")
    long = Plan() if ttls == {HOUR} else Plan(ttl="1h")
    for name, plan in (("cost_5m_usd", short), ("cost_1h_usd", long)):
        for sent, paid in zip(requests, replay.run_as_it_was(plan) or (), strict=True):
            figures[sent.exchange.key][name] = paid.usd - paid.uncached * sent.rates.input
    for sent in requests:
        figures[sent.exchange.key] |= {
            "written_5m": sent.used.cache_write_5m,
            "written_1h": sent.used.cache_write_1h,
            "gaps": sent.exchange.previous_link != 0 and sent.gap < float("inf"),
            "long_gaps": FIVE_MINUTES < sent.gap <= HOUR,
        }


def _too_short(replay: Replay, figures: _Figures) -> Advice | None:
    """Says why a breakpoint on a repeated prefix does nothing, though no change would pay."""
    if any(sent.used.cached for sent in replay.requests):
        return None
    firsts = {sent: min(sent.marks) for sent in replay.requests if sent.marks}
    repeats = Counter(sent.keys[at] for sent, at in firsts.items())
    short = {
        sent: tokens
        for sent, at in firsts.items()
        if repeats[sent.keys[at]] > 1 and (tokens := replay.tokens(sent, at)) < sent.minimum
    }
    for sent, tokens in short.items():
        figures[sent.exchange.key] |= {"requests": 1, "tokens": tokens}
    return too_short_to_pad(*next(iter(short.items()))) if short else None


def _saved_by_reads(exchange: Exchange) -> float:
    used = top_level(exchange)
    rates = rates_for(price_class(exchange, exchange.model, used), price_day(exchange))
    return used.cache_read * ((rates or USUAL_RATES).input - (rates or USUAL_RATES).cache_read)


def _sampled(share: float) -> dict[str, float]:
    return {"sampled_requests": 1, "all_requests": 1 / share}


def _turn_counts(exchange: Exchange) -> dict[str, float]:
    counts: dict[str, float] = {}
    dropped = "thinking_dropped" in exchange.transformation_types
    # Only a response with `input_transformations` shows that nothing was dropped.
    if exchange.succeeded and exchange.last_thinking_link and exchange.transformations >= 0:
        which = "dropped" if dropped else "healthy"
        counts[f"{which}_turns"] = 1
        counts[f"{which}_output"] = exchange.output_tokens
        counts[f"{which}_seconds"] = exchange.duration_ns / 1e9
    return counts


def _resumed_cold(sample: Sample, share: float) -> Iterator[Cell]:
    for exchange in sample.exchanges:
        earlier, used = sample.earlier.get(exchange.previous_link), top_level(exchange)
        if not (earlier and earlier.began and exchange.time_ns / 1e9 - earlier.began > HOUR):
            continue
        if (tokens := min(earlier.cached_tokens, used.prompt) - used.cache_read) > 0:
            cost = over_read_price(exchange, used, tokens)
            sums = Sums(requests=1, unpriced=cost is None, tokens=tokens, cost_usd=cost or 0)
            scaled = Sums(*(value / share for value in sums))
            yield _cell(exchange, RESUMED_COLD, scaled._replace(**_sampled(share)))


def _cell(exchange: Exchange, advice: Advice | None, sums: Sums) -> Cell:
    call_site = (advice.call_site if advice and sums.requests else "") or exchange.call_site
    return Cell(
        service=exchange.service,
        environment=exchange.environment,
        version=exchange.version,
        model=exchange.model,
        key=exchange.key,
        request_id=exchange.request_id,
        sums=sums,
        **(advice._asdict() if advice and sums.requests else {}) | {"call_site": call_site},
    )


def earlier_turns(exchanges: Iterable[Exchange]) -> dict[int, Earlier]:
    """By reply link. Where several replies have one link, the latest stands for it."""
    return {
        link: Earlier(exchange.time_ns / 1e9, top_level(exchange).cached)
        for exchange in sorted(exchanges, key=order)
        for link in exchange.reply_links
    }
