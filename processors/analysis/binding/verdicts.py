"""Which thinking blocks of a request failed, and why: the API's word, or ours where it has none."""

from itertools import groupby, islice
from typing import NamedTuple

from prefixwatch.core.exchange import Exchange
from prefixwatch.core.findings import PREFIX_MISMATCH, Outcome
from prefixwatch.core.fingerprints.paths import find_thinking
from prefixwatch.processors.analysis.binding.check import failing_blocks
from prefixwatch.processors.analysis.lookup.history import History
from prefixwatch.processors.analysis.lookup.links import Links, Step
from prefixwatch.processors.analysis.lookup.model_rules import runs_check

_OUTCOMES: dict[str, Outcome] = {
    "thinking_dropped": "dropped",
    "thinking_mismatch_allowed": "allowed",
}


class Verdict(NamedTuple):
    reason: str
    outcome: Outcome
    paths: list[str]
    """The paths of the failing blocks, in order."""


def generated(exchange: Exchange) -> bool:
    """A generation that succeeded, or whose response was not captured."""
    return (
        exchange.operation == "generate" and exchange.status in (0, 200) and not exchange.error_type
    )


def is_unobserved(exchange: Exchange) -> bool:
    """The API did not say whether it read the thinking, and a rule tells what this model does."""
    silent = exchange.transformations < 0 and generated(exchange)
    return silent and runs_check(exchange.model) is not None


def reported(exchange: Exchange) -> list[Verdict]:
    verdicts: dict[str, Verdict] = {}
    kinds = zip(exchange.transformation_types, exchange.transformation_reasons, strict=False)
    paths = iter(exchange.transformation_paths)
    for (kind, reason), run in groupby(kinds):
        failed = list(islice(paths, len(list(run))))
        if kind in _OUTCOMES and failed:
            verdicts.setdefault(reason, Verdict(reason, _OUTCOMES[kind], [])).paths.extend(failed)
    return list(verdicts.values())


def verdicts(exchange: Exchange, request: History | None, links: Links) -> Step[list[Verdict]]:
    """`request` is None where the exchange's fingerprints cannot be read."""
    if exchange.error_kind == "binding":
        paths = (yield from _rejected(exchange, request, links)) if request else []
        return [Verdict(PREFIX_MISMATCH, "rejected", paths or [exchange.error_path])]
    if request and is_unobserved(exchange):
        failing = yield from failing_blocks(request, links)
        return [
            Verdict(reason, "unreported", list(map(request.path, positions)))
            for reason, positions in failing.items()
        ]
    return reported(exchange)


def _rejected(exchange: Exchange, request: History, links: Links) -> Step[list[str]]:
    """The block that the 400 names, and the later ones that fail by our own comparison.

    The API and gateways number blocks in ways of their own. So if the named block passes our
    comparison and others fail it, the number is taken to mean the first of those.
    """
    failing = (yield from failing_blocks(request, links)).get(PREFIX_MISMATCH, [])
    if (named := find_thinking(request.blocks, exchange.error_path)) is not None:
        link = request.links[named]
        producer = yield from links.producer(link, outline=True)
        if named in failing or not (failing and (producer or failing[0] < named)):
            failing = [named, *(at for at in failing if at > named)]
    return list(map(request.path, failing))
