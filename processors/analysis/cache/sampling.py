"""Picks the conversations to replay, where there are too many to replay them all."""

from bisect import bisect
from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import fsum
from operator import itemgetter

from prefixwatch.processors.analysis.cache.causes import FIVE_MINUTES, HOUR

SAMPLE_REQUESTS = 5000
"""To share among the deploys that are replayed together."""
LEAST_REQUESTS, LEAST_CONVERSATIONS = 250, 30
"""However many deploys there are, each gets this much, so none is missing."""

MOMENT_SECONDS = 5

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
    for conversation, count in sorted(turns, key=itemgetter(0)):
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


class Unsampled:
    """What the requests outside a sample did to the entries that its conversations share."""

    def __init__(self, share: float, moments: Mapping[int, int]) -> None:
        """`moments` has each moment in which the deploy had a request, in or out of the sample.

        A moment is known by its first second. Its value counts the conversations that read nothing.
        """
        self.share, self._moments = share, moments if share < 1 else {}
        gaps = list(pairwise(sorted(self._moments)))
        self._pauses = {
            ttl: [(start + end) / 2 for start, end in gaps if end - start > ttl]
            for ttl in (FIVE_MINUTES, HOUR)
        }

    def kept_warm(self, used: float, now: float, ttl: int, is_common: bool) -> bool:
        """`is_common` says that most conversations have the entry's prefix.

        Then any request renews it. Otherwise the conversations that have it come closer together
        than the sample shows, by its share.
        """
        if self.share >= 1 or not (is_common or (now - used) * self.share <= ttl):
            return False
        pauses = self._pauses[ttl]
        return bisect(pauses, used) == bisect(pauses, now)

    def followed_another(self, began: float, conversation: int) -> bool:
        """Of the calls that started cold together, all but one could have waited for that one.

        Which was first is not known, so the conversation's id, which is a hash, draws the lot.
        """
        together = self._moments.get(int(began // MOMENT_SECONDS) * MOMENT_SECONDS, 0)
        return together > 1 and conversation % together > 0
