"""Reads mismatches and incidents, in the form that the API gives them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from prefixwatch.core.findings import Mismatch
from prefixwatch.processors.analysis.gateway import nearest
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.analysis.side_by_side import Row, side_by_side
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.pool import StoredPool

PAGE = 100
FILTERS = ("service", "version", "model", "reason", "outcome", "cause", "incident")

Record = dict[str, Any]

_COLUMNS = """
    finding, time, ingested, key, service, version, model, trace_id, request_id, conversation_id,
    place, missed_tokens, wasted_usd
"""


def list_mismatches(
    database: Database,
    filters: Mapping[str, str] | None = None,
    since: datetime | None = None,
    after: str | None = None,
    limit: int = PAGE,
) -> tuple[list[Record], str | None]:
    """A page of mismatches, newest first, and the `after` of the next page if there is one."""
    values: dict[str, Any] = dict(filters or {})
    conditions = [f"{name} = {{{name}:String}}" for name in FILTERS if name in values]
    if since:
        conditions.append(f"time >= fromUnixTimestamp64Micro({_microseconds(since)})")
    if after:
        time, key, values["after"] = after.split(".", 2)
        last = f"fromUnixTimestamp64Micro({int(time)})"
        conditions.append(f"time <= {last}")
        conditions.append(f"(time, key, reason) < ({last}, {int(key)}, {{after:String}})")
    rows = database.rows(
        f"""
        SELECT {_COLUMNS}, reason FROM mismatches WHERE {" AND ".join(conditions) or "true"}
        ORDER BY time DESC, key DESC, reason DESC LIMIT {limit + 1}
        """,
        **values,
    )
    more = None
    if len(rows) > limit:
        row = rows[limit - 1]
        more = f"{_microseconds(row['time'])}.{row['key']}.{row['reason']}"
    return _records(database, rows[:limit]), more


def find_incidents(database: Database, name: str) -> list[str]:
    """A few of the incidents whose id begins like this, or else that this request or trace had."""
    for condition in (
        "incident = {name:String}",
        "startsWith(incident, lower({name:String}))",
        "request_id = {name:String} OR trace_id = {name:String}",
    ):
        sql = f"SELECT DISTINCT incident FROM mismatches WHERE {condition} LIMIT 5"
        if name and (rows := database.tuples(sql, name=name)):
            return sorted(incident for (incident,) in rows)
    return []


def describe_incident(database: Database, incident: str) -> tuple[Record, list[Row]] | None:
    """Its first mismatch with the incident's totals, and the outline of that request."""
    rows = database.rows(
        f"""
        SELECT {_COLUMNS}, count() OVER () AS requests, max(time) OVER () AS last_seen,
            sum(wasted_usd) OVER () AS total_wasted_usd
        FROM mismatches WHERE incident = {{incident:String}} ORDER BY time, key LIMIT 1
        """,
        incident=incident,
    )
    if not rows:
        return None
    key, pool = rows[0]["key"], StoredPool(database)
    mismatch = msgspec.json.decode(rows[0]["finding"], type=Mismatch)
    sightings = pool.fetch(By.KEY, [key], outline=False).get(key)
    outline = []
    if sightings and mismatch.first_changed:
        outline = side_by_side(nearest(sightings), mismatch, pool)
    return _records(database, rows)[0], outline


def _records(database: Database, rows: Sequence[Record]) -> list[Record]:
    """Adds when, and in which deploy, the service first had that cause at that place."""
    records = [msgspec.json.decode(row.pop("finding")) | row for row in rows]
    firsts = records and database.tuples(
        """
        SELECT service, reason, cause, place, min(time), argMin(version, time) FROM mismatches
        WHERE cause IN {causes:Array(String)} GROUP BY service, reason, cause, place
        """,
        causes=sorted({record["cause"] for record in records}),
    )
    first = {tuple(row[:4]): row[4:] for row in firsts}
    for record in records:
        group = record["service"], record["reason"], record["cause"], record["place"]
        own = record["time"], record["version"]
        record["first_seen"], record["first_seen_version"] = first.get(group, own)
        del record["key"], record["producer_key"]
    return records


def _microseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6)
