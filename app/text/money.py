"""An audit's cache misses and totals, for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from prefixwatch.core.findings import CacheMiss
from prefixwatch.core.money import usd
from prefixwatch.processors.prices.price_file import VARIABLE
from prefixwatch.processors.prices.totals import Totals
from prefixwatch.text.findings import labelled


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


def totals_lines(totals: Totals) -> Iterator[str]:
    yield (
        f"cost: {usd(totals.cost_usd)}, wasted: {usd(totals.wasted_usd)}, "
        f"cache hit rate: {totals.cache_hit_rate:.1%}"
    )
    if totals.unpriced_requests:
        yield (
            f"unpriced requests: {totals.unpriced_requests}, left out of the cost. "
            f"Name their models in the file at {VARIABLE}."
        )


def _wasted(group: list[tuple[str, CacheMiss]]) -> float:
    return sum(miss.wasted_usd or 0 for _, miss in group)
