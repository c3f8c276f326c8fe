"""Writes what the analysis found, in place of what it found before."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from prefixwatch.core.dimensions import LABELS
from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.cache.misses import mismatch_behind
from prefixwatch.processors.analysis.result import Findings
from prefixwatch.processors.store.database import Database, chunks, integers

_REQUEST_FIELDS = ("key", *LABELS, "trace_id", "request_id", "conversation", "conversation_id")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def save_findings(
    database: Database, results: Sequence[Findings], as_of: int, began: Callable[[Exchange], int]
) -> None:
    """`as_of` is when the analysis began. Of two analyses of a request, the later saw more.

    `began` gives the time under which a request is stored. Both are in microseconds.
    """
    version = timestamp(as_of)
    before = [
        row
        for chunk in chunks(result.exchange.key for result in results)
        for row in database.rows(f"""
            SELECT toString(type) AS type, key, name, toString(time) AS time,
                toString(ingested) AS ingested, deleted
            FROM findings WHERE key IN {integers(chunk)} ORDER BY ingested DESC
        """)
    ]
    first_ingested = {_identity(row): row["ingested"] for row in before}
    rows = {(*_identity(row), row["time"]): row | {"deleted": True} for row in before}
    for result in results:
        request = {name: getattr(result.exchange, name) for name in _REQUEST_FIELDS}
        time = timestamp(began(result.exchange))
        for row in _rows(result):
            row |= request
            if ingested := first_ingested.get(_identity(row)):
                row["ingested"] = ingested
            row["time"] = time
            rows[*_identity(row), row["time"]] = row
    for row in rows.values():
        row["as_of"] = version
    database.insert("findings", rows.values())


def timestamp(microseconds: int) -> str:
    return (_EPOCH + timedelta(microseconds=microseconds)).isoformat(" ", "microseconds")[:-6]


def _identity(row: dict[str, Any]) -> tuple[str, int, str]:
    return row["type"], row["key"], row["name"]


def _rows(result: Findings) -> Iterator[dict[str, Any]]:
    miss = result.cache_miss
    cost = {"missed_tokens": miss.missed_tokens, "wasted_usd": miss.wasted_usd} if miss else {}
    charged = miss and mismatch_behind(miss, result.mismatches)
    for mismatch in result.mismatches:
        yield _row("mismatch", mismatch.reason, mismatch) | (cost if mismatch is charged else {})
    for warning in result.warnings:
        yield _row("warning", f"{warning.kind} {warning.path}", warning)
    if miss:
        yield _row("cache_miss", "", miss) | {"incident": charged.incident if charged else ""}


def _row(kind: str, name: str, finding: msgspec.Struct) -> dict[str, Any]:
    """Fields without a column of their own are kept only in `finding`."""
    fields = msgspec.structs.asdict(finding)
    return fields | {"type": kind, "name": name, "finding": msgspec.json.encode(finding).decode()}
