"""Takes records from kafka-python in bounded memory, however well they were compressed.

The library limits only the compressed bytes of a fetch, and has no setting for what they become.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from kafka.record import memory_records
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

from prefixwatch.core.otlp import MAX_REQUEST_BYTES
from prefixwatch.core.server.compression import decompress
from prefixwatch.core.server.kafka import Kafka

FETCH_BYTES = 8 * 2**20
"""kafka-python copies a fetch several times, which costs twice as much for a larger one."""
GATHER_BYTES = 32 * 2**20
REASON_HEADER = "prefixwatch.reason"

_RECORD_OVERHEAD_BYTES = 500
# Snappy is left to the library: its format cannot swell more than 22 times.
_CODECS = {
    DefaultRecordBatch.CODEC_GZIP: "gzip",
    DefaultRecordBatch.CODEC_LZ4: "lz4",
    DefaultRecordBatch.CODEC_ZSTD: "zstd",
}


def open_consumer(kafka: Kafka, group: str) -> Any:
    # The library has no way to give one consumer a class of batch, so this is for all of them.
    memory_records.DefaultRecordBatch = _BoundedBatch
    return kafka.consumer(group, fetch_max_bytes=FETCH_BYTES, max_partition_fetch_bytes=FETCH_BYTES)


def gather(consumer: Any) -> dict[Any, list[Any]]:
    """Records by partition: one fetch, or several while they come back full."""
    batch: dict[Any, list[Any]] = defaultdict(list)
    total = 0
    while total < GATHER_BYTES:
        before = total
        for partition, record in _fetched(consumer, timeout_ms=100 if batch else 500):
            batch[partition].append(record)
            if (total := total + _size(record)) >= GATHER_BYTES:
                break
        consumer._fetcher.send_fetches()  # for the broker to answer while these are stored
        if total - before < FETCH_BYTES // 2:
            break
    return dict(batch)


def refusal(record: Any) -> str:
    """Why it is too large to be stored, if it is."""
    if record.value is None:
        return (dict(record.headers).get(REASON_HEADER) or b"").decode(errors="replace")
    if len(record.value) > MAX_REQUEST_BYTES:
        return f"the record is over {MAX_REQUEST_BYTES >> 20} MiB"
    return ""


def _fetched(consumer: Any, timeout_ms: int) -> Iterator[tuple[Any, Any]]:
    """One at a time, since each may inflate a batch. A whole `poll` for each would be slow."""
    records = consumer.poll(timeout_ms, max_records=1)
    while records:
        [(partition, [record])] = records.items()
        yield partition, record
        records, _ = consumer._fetcher.fetched_records(1)


def _size(record: Any) -> int:
    if refusal(record):
        return MAX_REQUEST_BYTES
    sizes = record.serialized_key_size, record.serialized_value_size, record.serialized_header_size
    return sum(sizes, _RECORD_OVERHEAD_BYTES)


class _BoundedBatch(DefaultRecordBatch):  # type: ignore[misc]
    """One that swells past the limit gives a single record, with no value and the reason."""

    _buffer: bytes | bytearray
    _pos: int
    _decompressed: bool

    def __iter__(self) -> Any:
        if (codec := _CODECS.get(self.compression_type)) and not self._decompressed:
            plain = decompress(codec, self._buffer[self._pos :], MAX_REQUEST_BYTES + 1)
            if len(plain) > MAX_REQUEST_BYTES:
                return iter([self._stand_in()])
            self._buffer, self._pos, self._decompressed = plain, 0, True
        return super().__iter__()

    def _stand_in(self) -> Any:
        reason = (
            f"the batch of offsets {self.base_offset} to {self.last_offset} is over "
            f"{MAX_REQUEST_BYTES >> 20} MiB once decompressed; read it at its origin"
        )
        stamp = self.max_timestamp, self.timestamp_type
        return DefaultRecord(
            0, self.last_offset, *stamp, None, None, [(REASON_HEADER, reason.encode())]
        )
