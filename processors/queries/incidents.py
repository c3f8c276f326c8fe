"""Reads mismatches and incidents, in the form that the API gives them."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import msgspec

from prefixwatch.core import dimensions
from prefixwatch.core.errors import BadRequest
from prefixwatch.core.findings import Mismatch
from prefixwatch.processors.analysis.gateway import nearest
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.analysis.side_by_side import Row, side_by_side
from prefixwatch.processors.queries.scope import Scope, microseconds
from prefixwatch.processors.store.database import Database, integers
from prefixwatch.processors.store.pool import StoredPool

PAGE = 100
SHORTEST_PREFIX = 4
"""A shorter name would match some incident by chance, and is likelier to be a conversation's."""
FILTERS = (
    *dimensions.NAMES,
    *("conversation", "reason", "outcome", "cause", "place", "incident", "problem"),
)

Record = dict[str, Any]

_COLUMNS = f"""
    finding, time, ingested, key, problem, problem_key, own, {", ".join(dimensions.NAMES)},
    trace_id, request_id, conversation, conversation_id, place, missed_tokens, wasted_usd
"""
# With the conversation's name as reports and the page show it.
_MISMATCHES = """(
    SELECT * REPLACE (
        if(conversation_id != '', conversation_id, lower(hex(m.conversation))) AS conversation
    ) FROM mismatches AS m
)"""


def list_mismatches(
    database: Database,
    filters: Mapping[str, str] | None = None,
    since: datetime | None = None,
    after: str | None = None,
    limit: int = PAGE,
    until: datetime | None = None,
) -> tuple[list[Record], str | None]:
    """A page of mismatches, newest first, and the `after` of the next page if there is one.

    The names of `filters` must be among FILTERS.
    """
    values = dict(filters or {})
    conditions = [Scope(since, until, values).where]
    if after:
        try:
            time, key, values["after"] = after.split(".", 2)
            last, number = f"fromUnixTimestamp64Micro({int(time[:18])})", int(key[:20])
        except ValueError as error:
            raise BadRequest("after should be a page's `next`.") from error
        conditions.append(f"time <= {last}")
        conditions.append(f"(time, key, reason) < ({last}, {number}, {{after:String}})")
    rows = database.rows(
        f"""
        SELECT {_COLUMNS}, reason FROM {_MISMATCHES} WHERE {" AND ".join(conditions)}
        ORDER BY time DESC, key DESC, reason DESC LIMIT {limit + 1}
        """,
        **values,
    )
    more = None
    if len(rows) > limit:
        row = rows[limit - 1]
        more = f"{microseconds(row['time'])}.{row['key']}.{row['reason']}"
    return _records(database, rows[:limit]), more


def list_warnings(database: Database, scope: Scope) -> list[Record]:
    """A row for each service and kind, the latest first."""
    return database.rows(
        f"""
        SELECT max(time) AS last_seen, service, kind, uniqExact(key) AS requests,
            argMax(version, time) AS latest_version, argMax(fix, time) AS latest_fix,
            arraySort(groupUniqArray(toString(version))) AS versions,
            arraySort(groupUniqArray(problem)) AS problems
        FROM failures WHERE type = 'warning' AND {scope.where}
        GROUP BY service, kind ORDER BY last_seen DESC
        """,
        **scope.filters,
    )


def find_incidents(database: Database, name: str) -> list[str]:
    """A few of the incidents whose id begins like this, or else that this request or trace had."""
    for condition in (
        "incident = {name:String}",
        *["startsWith(incident, lower({name:String}))"] * (len(name) >= SHORTEST_PREFIX),
        "request_id = {name:String} OR trace_id = {name:String}",
    ):
        sql = f"SELECT DISTINCT incident FROM mismatches WHERE {condition} LIMIT 5"
        if name and (rows := database.tuples(sql, name=name)):
            return sorted(incident for (incident,) in rows)
    return []


def describe_incident(
    database: Database, incident: str, request_id: str = ""
) -> tuple[Record, list[Row]] | None:
    """One of its mismatches with the incident's totals, and the outline of that request.

    It is the one with this request or trace id, or else the first. A later one may be about
    another edit, so `problems` lists all that the incident has.
    """
    rows = database.rows(
        f"""
        SELECT {_COLUMNS}, count() OVER () AS requests,
            min(time) OVER () AS began, max(time) OVER () AS last_seen,
            sum(wasted_usd) OVER () AS total_wasted_usd,
            arraySort(groupUniqArray(problem) OVER ()) AS problems
        FROM {_MISMATCHES} WHERE incident = {{incident:String}}
        ORDER BY {{wanted:String}} != '' AND has([request_id, trace_id], {{wanted:String}}) DESC,
            time, key
        LIMIT 1
        """,
        incident=incident,
        wanted=request_id,
    )
    if not rows:
        return None
    key, pool = rows[0]["key"], StoredPool(database)
    mismatch = msgspec.json.decode(rows[0]["finding"], type=Mismatch)
    outline = []
    with ThreadPoolExecutor(1) as beside:
        records = beside.submit(_records, database, rows)
        if mismatch.first_changed:
            # The outline will need the producer too, and one read costs less than two.
            found = pool.fetch(By.KEY, [key, mismatch.producer_key], outline=False)
            outline = side_by_side(nearest(found[key]), mismatch, pool) if key in found else []
    return records.result()[0], outline


def _records(database: Database, rows: Sequence[Record]) -> list[Record]:
    """Adds when, and in which deploy, each one's problem was first seen."""
    # Decoding by type gives what an older release stored the fields that have been added since.
    records = [
        msgspec.to_builtins(msgspec.json.decode(row.pop("finding"), type=Mismatch)) | row
        for row in rows
    ]
    firsts = records and database.tuples(f"""
        SELECT problem_key, min(time), argMin(version, time) FROM mismatches
        WHERE problem_key IN {integers({record["problem_key"] for record in records})}
        GROUP BY problem_key
    """)
    first = {row[0]: row[1:] for row in firsts}
    for record in records:
        own = record["time"], record["version"]
        record["first_seen"], record["first_seen_version"] = first.get(record["problem_key"], own)
        for internal in ("key", "producer_key", "problem_key"):
            del record[internal]
    return records
