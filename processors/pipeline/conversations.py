"""Sums by conversation, for the buckets that have gone quiet.

A busy bucket is summed again and again, and it can have a conversation for every request. So these
sums are made later and once, and readers take the buckets that lack them from `charges`.
"""

from itertools import accumulate

from prefixwatch.core.dimensions import LABELS
from prefixwatch.processors.pipeline.rollup import BUCKET_SECONDS, SUMS, insert_buckets
from prefixwatch.processors.store.database import Database

QUIET_SECONDS = 60
MOST_REQUESTS = 250_000
"""The most that one step sums. A bucket with more is left out, as its row could outgrow memory."""

CONVERSATION = "if(conversation_id = '', toUInt64(conversation), cityHash64(conversation_id))"
"""A number for the conversation of a row of `usage`, or of its sums."""

_BY_CONVERSATION = 2
_LABELS = [*LABELS, "conversation", "conversation_id"]
_BUCKETS = f"""
    SELECT time, maxIf(as_of, by_label = 0) AS summed_at,
        summed_at = maxIf(as_of, by_label = {_BY_CONVERSATION}) AS has_conversations
    FROM usage_buckets WHERE by_label != 1 GROUP BY time
"""


def sum_conversations(database: Database, quiet_seconds: float = QUIET_SECONDS) -> bool:
    """Sums the oldest buckets that are due. Returns False if there were none."""
    due = database.tuples(f"""
        SELECT toUInt32(time), toUnixTimestamp64Micro(as_of), arraySum(groups.requests) AS requests
        FROM usage_buckets FINAL
        WHERE by_label = 0 AND requests <= {MOST_REQUESTS} AND (time, as_of) IN (
            SELECT time, summed_at FROM ({_BUCKETS})
            WHERE NOT has_conversations AND summed_at <= now64(6) - {quiet_seconds}
        )
        ORDER BY time LIMIT 2000
    """)
    if not due:
        return False
    starts, versions, requests = zip(*due, strict=True)
    count = sum(total <= MOST_REQUESTS for total in accumulate(requests))
    buckets = list(starts[:count])
    as_of = f"arrayElement({list(versions[:count])}, indexOf({buckets}, bucket))"
    insert_buckets(database, buckets, as_of, {_BY_CONVERSATION: _LABELS})
    return True


class ByConversation:
    """Subqueries for the usage within a period, which is a condition on `time`."""

    def __init__(self, database: Database, period: str) -> None:
        [(self._edge,)] = database.tuples(f"""
            SELECT coalesce(
                minIfOrNull(toUInt32(time), NOT has_conversations),
                toUInt32(max(time)) + {BUCKET_SECONDS}
            )
            FROM ({_BUCKETS}) WHERE {period}
        """)
        self._summed = f"""
            SELECT time, {", ".join(f"groups.{name} AS {name}" for name in [*_LABELS, *SUMS])}
            FROM usage_buckets FINAL ARRAY JOIN groups
            WHERE by_label = {_BY_CONVERSATION} AND time < {self._edge}
        """

    def usage(self) -> str:
        """Like `usage_by_label`, with conversations."""
        return f"""(
            {self._summed}
            UNION ALL
            SELECT toStartOfFiveMinutes(time) AS bucket, {", ".join([*_LABELS, *SUMS.values()])}
            FROM charges WHERE time >= {self._edge} GROUP BY ALL
        )"""

    def dearest(self, where: str, count: int) -> str:
        """The CONVERSATION of those that cost most, and of some others.

        It includes all that have a request which is not summed yet, so that it need price none.
        """
        return f"""(
            (
                SELECT {CONVERSATION} AS talk FROM ({self._summed}) WHERE {where} GROUP BY talk
                ORDER BY round(sum(cost_usd), 9) DESC LIMIT {count} WITH TIES
            )
            UNION ALL
            SELECT {CONVERSATION} FROM usage WHERE time >= {self._edge} AND {where}
        )"""
