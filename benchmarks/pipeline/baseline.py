"""The plain loop: decode OTLP in Python, insert rows durably with clickhouse-connect, and stop."""

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from prefixwatch.core.exchange import RESOURCE_FIELDS, SPAN_FIELDS, Exchange
from prefixwatch.processors.store.database import Database

_TYPES = {
    int: "Int64",
    bool: "Bool",
    tuple[int, ...]: "Array(Int64)",
    tuple[str, ...]: "Array(String)",
}
_FIELDS = msgspec.structs.fields(Exchange)
_POSITIONS = {field.encode_name: position for position, field in enumerate(_FIELDS)}
_DEFAULTS = list(msgspec.structs.astuple(Exchange(key=0)))


class PlainLoop:
    def __init__(self, database: Database) -> None:
        self._database = database
        columns = ", ".join(f"{field.name} {_TYPES.get(field.type, 'String')}" for field in _FIELDS)
        database.command(f"""
            CREATE TABLE plain ({columns}) ENGINE = MergeTree ORDER BY time_ns
            SETTINGS fsync_after_insert = 1, fsync_part_directory = 1,
                min_bytes_for_wide_part = 268435456
        """)
        with database.client() as client:
            self._context = client.create_insert_context("plain", settings={"async_insert": 0})

    def store(self, body: bytes) -> None:
        rows = []
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            resource = {pair.key: pair.value.string_value for pair in group.resource.attributes}
            deploy = [resource.get(keys[0], "") for keys in RESOURCE_FIELDS.values()]
            for scope_spans in group.scope_spans:
                rows += [_row(span, deploy) for span in scope_spans.spans]
        with self._database.client() as client:
            client.insert(data=rows, context=self._context)


def _row(span, deploy):
    row, start = _DEFAULTS.copy(), span.start_time_unix_nano
    ids = span.trace_id.hex(), span.span_id.hex()
    row[: len(SPAN_FIELDS)] = start, span.end_time_unix_nano - start, *ids, *deploy
    for pair in span.attributes:
        value = pair.value
        kind = value.WhichOneof("value")
        row[_POSITIONS[pair.key]] = (
            [item.string_value or item.int_value for item in value.array_value.values]
            if kind == "array_value"
            else getattr(value, kind)
        )
    return row
