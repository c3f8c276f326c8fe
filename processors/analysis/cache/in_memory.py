"""Replays requests that are at hand, as `audit` has them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.cache.cells import Cell
from prefixwatch.processors.analysis.cache.opportunities import (
    Missed,
    Sample,
    deploy_of,
    earlier_turns,
    replay_deploy,
)
from prefixwatch.processors.analysis.cache.outside import Later
from prefixwatch.processors.analysis.cache.sampling import MOMENT_SECONDS, choose, requests_for_each
from prefixwatch.processors.analysis.gateway import caller_labels, caller_of, counted, nearest
from prefixwatch.processors.prices.passes import top_level


class Replayed(NamedTuple):
    cells: list[Cell]
    prompt_tokens: int
    """Of all the requests, whether or not they could be replayed."""


def replay_all(exchanges: Iterable[Exchange], misses: Mapping[int, Missed]) -> Replayed:
    requests = _each_once(exchanges)
    deploys: dict[object, list[Exchange]] = defaultdict(list)
    for exchange in requests.values():
        deploys[deploy_of(exchange)].append(exchange)

    @cache
    def index() -> tuple[dict[int, list[Exchange]], float]:
        """Only a plan that takes caching away needs the successors, and when the traffic ends."""
        successors = defaultdict(list)
        for exchange in requests.values():
            successors[exchange.previous_link].append(exchange)
        return successors, max(exchange.time_ns for exchange in requests.values()) / 1e9

    def find_later(replies: Collection[int]) -> Later:
        successors, end = index()
        return Later([each for link in replies for each in successors.get(link, ())], end)

    samples = []
    for members in deploys.values():
        turns = Counter(exchange.conversation for exchange in members)
        chosen = set(choose(turns.items(), requests_for_each(len(deploys))))
        samples.append([exchange for exchange in members if exchange.conversation in chosen])
    links = {exchange.previous_link for sample in samples for exchange in sample}
    earlier = earlier_turns(e for e in requests.values() if not links.isdisjoint(e.reply_links))
    cells, prompt_tokens = [], 0
    for members, sample in zip(deploys.values(), samples, strict=True):
        tokens, moments = sum(top_level(e).prompt for e in members), _moments(members)
        cells += replay_deploy(Sample(sample, misses, earlier, tokens, moments, find_later))
        prompt_tokens += tokens
    return Replayed(cells, prompt_tokens)


def _each_once(exchanges: Iterable[Exchange]) -> dict[int, Exchange]:
    """By key. Of several sightings, the one whose usage counts is put under its caller's labels."""
    requests: dict[int, Exchange] = {}
    repeated: dict[int, list[Exchange]] = {}
    for exchange in exchanges:
        if exchange.operation == "generate":
            first = requests.setdefault(exchange.key, exchange)
            if first is not exchange:
                repeated.setdefault(exchange.key, [first]).append(exchange)
    for key, sightings in repeated.items():
        live = nearest(sightings)
        labels = caller_labels(live, caller_of(sightings) or live)
        requests[key] = replace(counted(sightings), **labels)
    return requests


def _moments(exchanges: list[Exchange]) -> dict[int, int]:
    cold: dict[int, set[int]] = defaultdict(set)
    for exchange in exchanges:
        conversations = cold[exchange.time_ns // (MOMENT_SECONDS * 10**9) * MOMENT_SECONDS]
        if exchange.input_tokens and not exchange.cache_read_tokens:
            conversations.add(exchange.conversation)
    return {moment: len(conversations) for moment, conversations in cold.items()}
