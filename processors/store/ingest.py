"""The durable insert. ClickHouse decodes the spans itself: see otlp.proto and the `otlp` table."""

from collections.abc import Generator, Sequence
from importlib.resources import files
from string import Template

from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from prefixwatch.core.exchange import RESOURCE_FIELDS
from prefixwatch.core.otlp import (
    MAX_SPAN_BYTES,
    BadRequest,
    SpanGroup,
    TooLarge,
    parse,
    span_groups,
    spans_of,
    varint,
)
from prefixwatch.processors.store.database import Database

MAX_INSERT_MEMORY = 512 * 2**20

_SPANS, _WRITER = 2, 1000
_RESOURCE = {name: number for number, name in enumerate(RESOURCE_FIELDS, _WRITER + 1)}
_SCHEMA = Template((files(__package__) / "otlp.proto").read_text("utf-8")).substitute(
    resource_fields=" ".join(f"string {name} = {number};" for name, number in _RESOURCE.items())
)

_SETTINGS = {
    "format_schema_source": "string",
    "format_schema": _SCHEMA,
    "format_schema_message_name": "Row",
    "async_insert": 0,
    # Duplicates are dealt with when rows are read, so looking for them here is wasted.
    "optimize_on_insert": 0,
    "deduplicate_insert": "disable",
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
_PIECE_BYTES = 2**22


def insert_requests(
    database: Database, writer: int, requests: Sequence[bytes]
) -> dict[int, BadRequest]:
    """Stores prefixwatch's spans, and returns the requests that can't be read, by position.

    If it raises, some may be stored. Storing a span again does no harm.
    """
    readable, refused = {}, {}
    for position, request in enumerate(requests):
        try:
            readable[position] = span_groups(request)
        except BadRequest as error:
            refused[position] = error
    refused |= _insert_readable(database, writer, readable)
    _record_drops(database, [group.resource for groups in readable.values() for group in groups])
    return refused


def _insert_readable(
    database: Database, writer: int, requests: dict[int, list[SpanGroup]]
) -> dict[int, BadRequest]:
    """Halves a batch that fails until the request at fault is alone."""
    try:
        _insert(database, writer, [group for groups in requests.values() for group in groups])
        return {}
    except OperationalError:
        raise
    except DatabaseError as error:
        too_large = error.code == _MEMORY_LIMIT_EXCEEDED and "Query memory limit" in str(error)
    items = list(requests.items())
    if half := len(items) // 2:
        refused = _insert_readable(database, writer, dict(items[:half]))
        return refused | _insert_readable(database, writer, dict(items[half:]))
    [(position, groups)] = items
    if too_large:
        return {position: TooLarge("the request has too many attributes; send smaller batches")}
    # A refusal loses data, so it is protobuf that must find the request corrupt. If it does not,
    # and ClickHouse fails again, the fault is ClickHouse's and the sender will retry.
    try:
        rewritten = [_rewritten(group) for group in groups]
    except BadRequest as error:
        return {position: error}
    _insert(database, writer, rewritten)
    return {}


def _insert(database: Database, writer: int, groups: Sequence[SpanGroup]) -> None:
    parts: list[bytes | memoryview] = []
    for resource, scope_spans in groups:
        attributes = {pair.key: pair.value.string_value for pair in resource.attributes}
        header = varint(_WRITER << 3) + varint(writer)
        for name, keys in RESOURCE_FIELDS.items():
            value = next(filter(None, map(attributes.get, keys)), "")
            header += _field(_RESOURCE[name], value.encode())
        parts += [varint(len(header) + len(scope_spans)), header, scope_spans]
    if parts:
        with database.client() as client:
            client.raw_insert("otlp", None, _pieces(parts), _SETTINGS, "Protobuf")


def _pieces(parts: Sequence[bytes | memoryview]) -> Generator[bytes]:
    """One big piece costs a page fault every 4 KB, and each small one a wait for the GIL."""
    start = size = 0
    for end, part in enumerate(parts, 1):
        size += len(part)
        if size >= _PIECE_BYTES or end == len(parts):
            yield b"".join(parts[start:end])
            start, size = end, 0


def _rewritten(group: SpanGroup) -> SpanGroup:
    """Without the oddities that protobuf tolerates and ClickHouse does not."""
    spans = []
    for encoded in spans_of(group):
        span = parse(Span, encoded, MAX_SPAN_BYTES)
        span.DiscardUnknownFields()
        spans.append(_field(_SPANS, span.SerializeToString()))
    return SpanGroup(group.resource, memoryview(b"".join(spans)))


def _field(number: int, value: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(value)) + value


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
