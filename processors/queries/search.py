"""Finds whatever a pasted id or name stands for."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Literal

from msgspec import Struct

from prefixwatch.core.dimensions import CONVERSATION_NAME, NAMES
from prefixwatch.core.fingerprints.records import link_id
from prefixwatch.processors.analysis.lookup.pool import By
from prefixwatch.processors.queries.conversations import conversation_number
from prefixwatch.processors.queries.problems import find_problems
from prefixwatch.processors.store.database import Database, integers

MAX_HITS = 50
"""Of each kind."""
MAX_LENGTH = 1000

_TRACE = re.compile(r"(?:00-)?([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?")
"""A trace id, by itself or in a `traceparent` header."""


class Hit(Struct, kw_only=True, omit_defaults=True):
    kind: Literal["problem", "incident", "request", "conversation", "label"]
    id: str
    """For a request, its request id if it has one. For a label, its value."""
    dimension: str = ""
    """What a label is a value of, such as `tenant`."""
    service: str = ""
    time: datetime | None = None
    conversation: str = ""
    incident: str = ""
    """Of a request, if it had a mismatch."""


def search(database: Database, text: str) -> list[Hit]:
    """Takes a request, trace, incident, problem or conversation id, or a dimension's value.

    A trace gives its requests. The start of a problem's or an incident's id is enough.
    """
    if not (text := text.strip()) or len(text) > MAX_LENGTH:
        return []
    finders = (_problems, _incidents, _requests, _conversations, _labels)
    with ThreadPoolExecutor(len(finders)) as pool:
        found = pool.map(lambda finder: list(finder(database, text)), finders)
        hits = [hit for group in found for hit in group]
    return hits or list(_failed_requests(database, text))


def _problems(database: Database, text: str) -> Iterator[Hit]:
    if re.fullmatch("[pP][0-9a-fA-F]{4,}", text):
        yield from (Hit(kind="problem", id=id) for id in find_problems(database, text.lower()))


def _incidents(database: Database, text: str) -> Iterator[Hit]:
    if not re.fullmatch("[0-9a-fA-F]{4,16}", text):
        return
    # Only a whole id can use the index.
    match = "incident = {id:String}" if len(text) == 16 else "startsWith(incident, {id:String})"
    for incident, service, time in database.tuples(
        f"""
        SELECT incident, any(service), max(time) AS last_seen FROM mismatches WHERE {match}
        GROUP BY incident ORDER BY last_seen DESC LIMIT {MAX_HITS}
        """,
        id=text.lower(),
    ):
        yield Hit(kind="incident", id=incident, service=service, time=time)


def _requests(database: Database, text: str) -> Iterator[Hit]:
    keys = [link_id(text)]
    if trace := _TRACE.fullmatch(text.lower()):
        hashed = f"sipHash64(unhex('{trace[1]}'))"
        found = database.tuples(f"SELECT key FROM usage WHERE trace = {hashed} LIMIT {MAX_HITS}")
        keys += [key for (key,) in found]
    return _requests_with(database, keys)


def _failed_requests(database: Database, text: str) -> Iterator[Hit]:
    """Findings keep ids that no index has: traces that 0.2.0 stored, and ids behind LiteLLM."""
    found = database.tuples(
        f"""
        SELECT DISTINCT key FROM findings
        WHERE request_id = {{id:String}} OR trace_id = lower({{id:String}}) LIMIT {MAX_HITS}
        """,
        id=text,
    )
    return _requests_with(database, [key for (key,) in found])


def _requests_with(database: Database, keys: list[int]) -> Iterator[Hit]:
    located = keys and database.tuples(f"""
        SELECT conversation, toUInt32(time), toUInt16(day) FROM links
        WHERE kind = {By.KEY:d} AND value IN {integers(keys)}
    """)
    if not located:
        return
    conversations, times, days = map(integers, zip(*located, strict=True))
    failed = database.tuples(f"SELECT key, incident FROM mismatches WHERE key IN {integers(keys)}")
    incidents = {row[0]: row[1] for row in failed}
    for key, request_id, service, time, conversation in database.tuples(f"""
        SELECT key, request_id, service, time, {CONVERSATION_NAME} FROM exchanges
        WHERE reported IN (false, true) AND conversation IN {conversations} AND time IN {times}
            AND toDate(received) IN {days} AND key IN {integers(keys)} AND operation = 'generate'
        ORDER BY behind_gateway, time_ns LIMIT 1 BY key
    """):
        yield Hit(
            kind="request",
            id=request_id,
            service=service,
            time=time,
            conversation=conversation,
            incident=incidents.get(key, ""),
        )


def _conversations(database: Database, text: str) -> Iterator[Hit]:
    sources = ["usage WHERE conversation_id = {id:String}"]
    if number := conversation_number(text):
        sources.append(f"exchanges WHERE reported IN (false, true) AND conversation = {number}")
    for source in sources:
        for service, time in database.tuples(
            f"SELECT service, time FROM {source} LIMIT 1", id=text
        ):
            yield Hit(kind="conversation", id=text, service=service, time=time)
            return


def _labels(database: Database, text: str) -> Iterator[Hit]:
    matches = ", ".join(f"max(has(groups.{name}, {{value:String}}))" for name in NAMES)
    [found] = database.tuples(f"SELECT {matches} FROM usage_buckets WHERE by_label = 1", value=text)
    for name, matched in zip(NAMES, found, strict=True):
        if matched:
            yield Hit(kind="label", id=text, dimension=name)
