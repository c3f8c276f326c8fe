"""Cache misses, opportunities and totals, for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from prefixwatch.core.counts import counted
from prefixwatch.core.findings import CacheMiss
from prefixwatch.core.money import usd
from prefixwatch.processors.analysis.cache.savings import DroppedThinking, Opportunity, Saving
from prefixwatch.processors.prices.price_file import VARIABLE
from prefixwatch.processors.prices.totals import Totals
from prefixwatch.text.findings import labelled, one_line

_NEARLY_ALL = 0.95


def cache_miss_lines(misses: Iterable[tuple[str, CacheMiss]]) -> Iterator[str]:
    """Takes each miss with where it is. Those with one fix are shown once, the dearest first."""
    groups: dict[tuple[str | None, ...], list[tuple[str, CacheMiss]]] = defaultdict(list)
    for place, miss in misses:
        groups[miss.cause, miss.edit, miss.parameter].append((place, miss))
    for group in sorted(groups.values(), key=_wasted, reverse=True):
        (place, first), *repeats = group
        tokens = sum(miss.missed_tokens for _, miss in group)
        about = "about " * any(miss.estimated for _, miss in group)
        unpriced = sum(miss.wasted_usd is None for _, miss in group)
        cost = "no price" if unpriced == len(group) else f"{usd(_wasted(group))} wasted"
        if 0 < unpriced < len(group):
            cost += f", and {unpriced} with no price"
        yield f"{place}: cache miss: {first.cause}"
        yield from labelled(
            [
                (
                    "repeats",
                    f"{len(repeats)} more, the last at {repeats[-1][0]}" if repeats else "",
                ),
                ("missed", f"{about}{tokens:,} tokens, {cost}"),
                ("first changed", first.first_changed),
                ("cause", " - ".join(filter(None, (first.edit, first.detail)))),
                ("and also", first.also),
                ("the API says", first.api_diagnosis),
                ("fix", first.fix),
            ]
        )
        yield ""


def opportunity_lines(found: Iterable[tuple[object, Opportunity]]) -> Iterator[str]:
    """Takes each with where its example is."""
    for source, each in found:
        yield f"{source}: opportunity: {each.kind}"
        yield from labelled(
            [
                ("saves", saved(each)),
                ("a month", f"{usd(each.monthly_usd)}, {pace(each)}" if each.monthly_usd else ""),
                ("of it waste", usd(each.includes_waste_usd) if each.includes_waste_usd else ""),
                ("seen", each.detail),
                ("fix", each.fix),
            ]
        )
        yield ""


def pace(line: Opportunity | Saving) -> str:
    """What its dollars a month rest on."""
    if not (line.monthly_usd and line.pace_days):
        return ""
    days = "day" if line.pace_days < 1.05 else f"{line.pace_days:.1f} days"
    return f"if this much traffic comes every {days}"


def saved(line: Opportunity | Saving) -> str:
    error = f" ± {usd(line.error_usd)} (sampled)" if line.error_usd else ""
    among = f"{line.tokens:,} tokens in {counted(line.requests, 'request')}"
    return f"{'nothing' if line.saving_usd == 0 else usd(line.saving_usd)}{error}, on {among}"


def dropped_thinking_lines(services: Iterable[DroppedThinking]) -> Iterator[str]:
    for each in services:
        service = f" in {one_line(each.service)}" if each.service else ""
        yield f"Turns with dropped thinking{service} (observed; they may differ in other ways)"
        dropped = _mean_turn(each.turns, each.output_tokens, each.seconds)
        kept = _mean_turn(each.healthy_turns, each.healthy_output_tokens, each.healthy_seconds)
        yield from labelled([("dropped", dropped), ("kept", kept)])
        yield ""


def _mean_turn(turns: int, tokens: float | None, seconds: float | None) -> str:
    if tokens is None:
        return "no turn to compare with"
    time = f" and {seconds:.1f} s" if seconds else ""
    return f"{tokens:,.0f} output tokens{time} a turn, over {counted(turns, 'turn')}"


def dollar_cells(totals: Totals) -> tuple[str, str, str]:
    """Cost, waste and the avoidable. What has no price never reads as nothing."""
    cost, wasted, avoidable = totals.known

    def at_least(amount: float | None) -> str:
        return usd(amount) + " or more" * (amount is not None and totals.unpriced_misses > 0)

    return usd(cost), at_least(wasted), at_least(avoidable)


def totals_lines(totals: Totals) -> Iterator[str]:
    cost, wasted, avoidable = dollar_cells(totals)
    yield (
        f"cost: {cost}, wasted: {wasted}, avoidable: {avoidable}, "
        f"cache hit rate: {totals.cache_hit_rate:.1%}, reachable: {totals.reachable_hit_rate:.1%}"
    )
    if totals.unpriced_requests:
        yield (
            f"unpriced requests: {totals.unpriced_requests}, left out of the cost. "
            f"Name their models in the file at {VARIABLE}."
        )


def coverage_lines(replayed_share: float, may_wait: bool = False) -> Iterator[str]:
    """`may_wait` says that the pipeline may not have reached some requests yet."""
    if replayed_share < _NEARLY_ALL:
        yield (
            f"Opportunities cover {replayed_share:.0%} of the prompt tokens, so more may be "
            f"avoidable. The rest {'wait for the replay, or ' * may_wait}cannot be\nreplayed: "
            "threads, batches, server tools, context editing, and breakpoints that a gateway sets."
        )


def _wasted(group: list[tuple[str, CacheMiss]]) -> float:
    return sum(miss.wasted_usd or 0 for _, miss in group)
