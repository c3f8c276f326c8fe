"""A conversation turn by turn: deploy, tokens, cost, and where it broke.

It is named by the caller's `conversation_id`, or else by the hex of `Exchange.conversation`.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from math import fsum
from typing import Any, Literal

from msgspec import Struct

from prefixwatch.core.dimensions import NAMES
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.queries.services import error_text
from prefixwatch.processors.store.database import Database, integers

MAX_TURNS = 2000

_EVERY_TURN = "reported IN (false, true) AND conversation IN {}"


class TurnFinding(Struct, kw_only=True):
    problem: str
    type: Literal["mismatch", "warning", "cache_miss"]
    kind: str
    cause: str
    first_changed: str
    detail: str
    outcome: str
    incident: str
    wasted_usd: float | None


class Turn(Struct, kw_only=True):
    number: int
    time: datetime
    duration_seconds: float
    request_id: str
    trace_id: str
    labels: dict[str, str]
    """Its value for each dimension."""
    call_site: str
    error: str
    """Empty if it succeeded."""
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_usd: float | None
    """None where the model has no price."""
    findings: list[TurnFinding]
    produced_failing_block: bool


class Conversation(Struct, kw_only=True):
    id: str
    turns: list[Turn]
    """Oldest first: the latest MAX_TURNS of them."""
    requests: int
    cost_usd: float
    unpriced_requests: int
    wasted_usd: float
    unpriced_misses: int
    broke_at: int | None
    """The number of the first turn with a mismatch."""
    openings: int
    """Answered first turns. Over one, the turns are of several that cannot be told apart."""


def describe_conversation(database: Database, name: str) -> Conversation | None:
    """Sums are of `turns`. `requests` counts those that were left out too."""
    rows = _named_requests(database, name) or _unnamed_requests(database, name)
    if not rows:
        return None
    total = rows[0]["total"]
    times = {time for row in rows for time in row["times"]}
    keys = f"key IN {integers(row['key'] for row in rows)}"
    priced = database.rows(
        f"SELECT * FROM request_costs WHERE time IN {integers(times)} AND {keys}"
    )
    costs = {row["key"]: row for row in priced}
    where = f"time BETWEEN {min(times)} AND {max(times) + 1} AND {keys}"
    findings = _findings(database, where)
    producers = {
        key for (key,) in database.tuples(f"SELECT producer_key FROM mismatches WHERE {where}")
    }
    turns = []
    for number, row in enumerate(reversed(rows), total - len(rows) + 1):
        # Of a request's sightings, the usage holds the one that counts, under the caller's labels.
        if not (cost := costs.get(row["key"])):
            continue
        turns.append(
            Turn(
                number=number,
                time=row["time"],
                duration_seconds=row["duration_ns"] / 1e9,
                request_id=row["request_id"],
                trace_id=row["trace"],
                labels={name: cost[name] for name in NAMES},
                call_site=row["call_site"],
                error=""
                if cost["succeeded"]
                else error_text(row["status"], row["error_type"]) or "failed",
                input_tokens=cost["input_tokens"],
                cache_read_tokens=cost["cache_read_tokens"],
                cache_write_tokens=cost["cache_write_5m_tokens"] + cost["cache_write_1h_tokens"],
                output_tokens=cost["output_tokens"],
                cost_usd=cost["cost_usd"],
                findings=findings[row["key"]],
                produced_failing_block=row["key"] in producers,
            )
        )
    wasted = [f.wasted_usd for turn in turns for f in turn.findings]
    broken = (turn for turn in turns if any(f.type == "mismatch" for f in turn.findings))
    return Conversation(
        id=name,
        turns=turns,
        requests=total,
        cost_usd=fsum(turn.cost_usd or 0 for turn in turns),
        unpriced_requests=sum(turn.cost_usd is None for turn in turns),
        wasted_usd=fsum(amount or 0 for amount in wasted),
        unpriced_misses=wasted.count(None),
        broke_at=next((turn.number for turn in broken), None),
        openings=sum(row["opens"] for row in rows),
    )


def conversation_number(name: str) -> int | None:
    """The `conversation` that a name in hex stands for."""
    number = int(name, 16) if re.fullmatch("[0-9a-fA-F]{8,16}", name) else None
    return number if number and number < 2**63 else None


def _named_requests(database: Database, name: str) -> list[dict[str, Any]]:
    found = database.tuples(
        f"""
        SELECT conversation, key, count() OVER () FROM (
            SELECT conversation, key, time FROM usage
            WHERE conversation_id = {{name:String}} AND conversation_id != '' LIMIT 1 BY key
        ) ORDER BY time DESC LIMIT {MAX_TURNS}
        """,
        name=name,
    )
    if not found:
        return []
    conversations, keys, totals = zip(*found, strict=True)
    rows = _requests(database, set(conversations), f"key IN {integers(keys)}")
    return [row | {"total": totals[0]} for row in rows]


def _unnamed_requests(database: Database, name: str) -> list[dict[str, Any]]:
    """An edit to its opening gives a conversation a new number. Incidents join the parts again."""
    if not (number := conversation_number(name)):
        return []
    joined = database.tuples(f"""
        WITH incidents AS (
            SELECT incident FROM mismatches WHERE conversation = {number} OR producer_key IN (
                SELECT key FROM exchanges WHERE {_EVERY_TURN.format(integers([number]))}
            )
        )
        SELECT conversation, groupUniqArray(producer_key) FROM mismatches
        WHERE incident IN incidents GROUP BY conversation LIMIT {MAX_TURNS}
    """)
    producers = [key for _, keys in joined for key in keys][:MAX_TURNS]
    earlier = producers and database.tuples(f"""
        SELECT DISTINCT conversation FROM links
        WHERE kind = {By.KEY:d} AND value IN {integers(producers)}
    """)
    return _requests(database, {number, *(row[0] for row in (*joined, *earlier))}, "true")


def _requests(
    database: Database, conversations: Collection[int], condition: str
) -> list[dict[str, Any]]:
    """The latest first, each as the sighting nearest the API saw it."""
    return database.rows(f"""
        SELECT *, count() OVER () AS total FROM (
            SELECT key, time, time_ns, duration_ns, request_id, status, error_type,
                previous_link = 0 AND status = 200 AS opens,
                if(empty(trace_id), '', lower(hex(trace_id))) AS trace,
                max(e.call_site) OVER (PARTITION BY key) AS call_site,
                groupUniqArray(toUInt32(time)) OVER (PARTITION BY key) AS times
            FROM exchanges AS e
            WHERE {_EVERY_TURN.format(integers(conversations))} AND operation = 'generate'
                AND {condition}
            ORDER BY behind_gateway DESC, time_ns LIMIT 1 BY key
        ) ORDER BY time DESC, time_ns DESC LIMIT {MAX_TURNS}
    """)


def _findings(database: Database, where: str) -> dict[int, list[TurnFinding]]:
    """By request, with its mismatches first."""
    findings = defaultdict(list)
    for row in database.rows(f"""
        SELECT key, problem, toString(type) AS type, kind, cause, first_changed, detail, outcome,
            incident, wasted_usd
        FROM failures AS f WHERE {where} ORDER BY f.type != 'mismatch', kind, first_changed
    """):
        findings[row.pop("key")].append(TurnFinding(**row))
    return findings
