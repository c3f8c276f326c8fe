"""Picks the conversations to replay, where there are too many to replay them all."""

from collections.abc import Iterable, Mapping
from math import fsum

SAMPLE_REQUESTS = 5000
"""To share among the deploys that are replayed together."""
LEAST_REQUESTS, LEAST_CONVERSATIONS = 250, 30
"""However many deploys there are, each gets this much, so none is missing."""

# Each turn resends those before it, so the work grows as the square of a conversation's turns.
_MOST_SQUARED_TURNS = 1_000_000


def requests_for_each(deploys: int) -> int:
    return max(SAMPLE_REQUESTS // max(deploys, 1), LEAST_REQUESTS)


def choose(turns: Iterable[tuple[int, int]], enough: int) -> list[int]:
    """Takes each conversation's id and its count of requests, and returns ids.

    An id is a hash, so the lowest ids are a fair sample, and the same one each time.
    """
    chosen: list[int] = []
    requests = work = 0
    for conversation, count in sorted(turns):
        is_enough = requests >= enough and len(chosen) >= LEAST_CONVERSATIONS
        if is_enough or (work >= _MOST_SQUARED_TURNS and len(chosen) > 1):
            break
        chosen.append(conversation)
        requests += count
        work += count**2
    return chosen


def variance(savings: Mapping[int, float], tokens: Mapping[int, int], share: float) -> float:
    """Of a sample's saving, once that is scaled to the exact prompt tokens of the whole.

    Both mappings are by conversation. `share` is the sample's part of the tokens.
    """
    count = len(tokens)
    if share >= 1 or count < 2:
        return 0.0
    ratio = fsum(savings.values()) / sum(tokens.values())
    squares = fsum((savings.get(each, 0) - ratio * size) ** 2 for each, size in tokens.items())
    return (1 - share) * count / (count - 1) * squares / share**2
