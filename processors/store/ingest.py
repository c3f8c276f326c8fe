"""The durable insert. ClickHouse decodes the spans itself: see otlp.proto and the `otlp` table."""

import secrets
from collections.abc import Generator, Sequence
from functools import lru_cache
from importlib.resources import files
from string import Template
from typing import NamedTuple

from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from prefixwatch.core.exchange import RESOURCE_FIELDS
from prefixwatch.core.otlp import (
    MAX_SPAN_BYTES,
    BadRequest,
    SpanGroup,
    TooLarge,
    field,
    integer_field,
    parse,
    span_groups,
    spans_of,
    varint,
)
from prefixwatch.processors.store.database import PLAIN_INSERT, Database

MAX_INSERT_MEMORY = 512 * 2**20

_SPANS, _RECEIVED, _WRITER = 2, 999, 1000
_RESOURCE = {name: number for number, name in enumerate(RESOURCE_FIELDS, _WRITER + 1)}
_RESOURCE_KEYS = list(RESOURCE_FIELDS.values())
_SCHEMA = Template((files(__package__) / "otlp.proto").read_text("utf-8")).substitute(
    resource_fields=" ".join(f"string {name} = {number};" for name, number in _RESOURCE.items())
)

_SETTINGS = {
    "format_schema_source": "string",
    "format_schema_message_name": "Row",
    **PLAIN_INSERT,
    # The views are plain but wide, so optimizing them takes longer than it saves.
    "query_plan_enable_optimizations": 0,
    "optimize_functions_to_subcolumns": 0,
    "short_circuit_function_evaluation": "disable",
    "compile_expressions": 0,
    # Each table waits for the disk, so they may as well wait together.
    "parallel_view_processing": 1,
    "max_memory_usage": MAX_INSERT_MEMORY,
}
_MEMORY_LIMIT_EXCEEDED = 241
_BAD_SCHEMA = (36, 434)  # These are BAD_ARGUMENTS and CANNOT_PARSE_PROTOBUF_SCHEMA.
_PIECE_BYTES = 2**22


class Inserted(NamedTuple):
    any_spans: bool
    refused: dict[int, BadRequest]
    """The requests that can never be read, by position."""


class Inserter:
    """One thread at a time may use it."""

    def __init__(self, database: Database, writer: int) -> None:
        self._database, self._writer = database, writer
        self._schema = _SCHEMA
        self.received = database.now()
        """When the latest insert was received, in microseconds. It never goes back."""

    def insert(self, requests: Sequence[bytes]) -> Inserted:
        """Stores prefixwatch's spans. If it raises, some may be stored, which does no harm."""
        self.received = max(self._database.now(), self.received + 1)
        readable, refused = {}, {}
        for position, request in enumerate(requests):
            try:
                readable[position] = span_groups(request)
            except BadRequest as error:
                refused[position] = error
        refused |= self._insert_readable(readable)
        groups = [group for at in readable.keys() - refused.keys() for group in readable[at]]
        _record_drops(self._database, [group.resource for group in groups])
        return Inserted(bool(groups), refused)

    def _insert_readable(self, requests: dict[int, list[SpanGroup]]) -> dict[int, BadRequest]:
        """Halves a batch that fails until the request at fault is alone."""
        try:
            self._insert([group for groups in requests.values() for group in groups])
            return {}
        except OperationalError:
            raise
        except DatabaseError as error:
            too_large = error.code == _MEMORY_LIMIT_EXCEEDED and "Query memory limit" in str(error)
            if error.code in _BAD_SCHEMA:
                # ClickHouse caches the schema in a file named after its text, and a full disk
                # leaves that file empty. Another text gets a new file.
                self._schema = f"{_SCHEMA}// {secrets.token_hex(8)}\n"
        items = list(requests.items())
        if half := len(items) // 2:
            refused = self._insert_readable(dict(items[:half]))
            return refused | self._insert_readable(dict(items[half:]))
        [(position, groups)] = items
        if too_large:
            return {position: TooLarge("the request has too many attributes; send smaller batches")}
        # A refusal loses data, so it is protobuf that must find the request corrupt. If it does
        # not, and ClickHouse fails again, the fault is ClickHouse's and the sender will retry.
        try:
            rewritten = [_rewritten(group) for group in groups]
        except BadRequest as error:
            return {position: error}
        self._insert(rewritten)
        return {}

    def _insert(self, groups: Sequence[SpanGroup]) -> None:
        parts: list[bytes | memoryview] = []
        received = integer_field(_RECEIVED, self.received)
        for resource, scope_spans in groups:
            attributes = {pair.key: pair.value.string_value for pair in resource.attributes}
            values = (next(filter(None, map(attributes.get, keys)), "") for keys in _RESOURCE_KEYS)
            header = received + _header(self._writer, *values)
            parts += [varint(len(header) + len(scope_spans)), header, scope_spans]
        if parts:
            settings = _SETTINGS | {"format_schema": self._schema}
            with self._database.client() as client:
                client.raw_insert("otlp", None, _pieces(parts), settings, "Protobuf")


@lru_cache(maxsize=256)
def _header(writer: int, *resource_values: str) -> bytes:
    """The fields that turn a ScopeSpans into a Row."""
    parts: list[bytes | memoryview] = [integer_field(_WRITER, writer)]
    for number, value in zip(_RESOURCE.values(), resource_values, strict=True):
        parts += field(number, [value.encode()])
    return b"".join(parts)


def _pieces(parts: Sequence[bytes | memoryview]) -> Generator[bytes]:
    """Joins the parts into pieces of a few megabytes.

    One big piece would cost a page fault every 4 KB, and each small one a wait for the GIL.
    """
    start = size = 0
    for end, part in enumerate(parts, 1):
        size += len(part)
        if size >= _PIECE_BYTES or end == len(parts):
            yield b"".join(parts[start:end])
            start, size = end, 0


def _rewritten(group: SpanGroup) -> SpanGroup:
    """Without the oddities that protobuf tolerates and ClickHouse does not."""
    spans: list[bytes | memoryview] = []
    for encoded in spans_of(group):
        span = parse(Span, encoded, MAX_SPAN_BYTES)
        span.DiscardUnknownFields()
        spans += field(_SPANS, [span.SerializeToString()])
    return SpanGroup(group.resource, memoryview(b"".join(spans)))


def _record_drops(database: Database, resources: Sequence[Resource]) -> None:
    totals = set()
    for resource in resources:
        values = {pair.key: pair.value for pair in resource.attributes}
        if (dropped := values.get("prefixwatch.dropped_spans")) and dropped.int_value > 0:
            service, instance = (
                values[name].string_value if name in values else ""
                for name in ("service.name", "service.instance.id")
            )
            totals.add((service, instance, dropped.int_value))
    columns = ("service", "instance", "total")
    database.insert("drop_totals", [dict(zip(columns, row, strict=True)) for row in totals])
