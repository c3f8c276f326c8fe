"""Records that cannot be read: set aside with their reason, listed, and sent back."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError, MessageSizeTooLargeError

from prefixwatch.core.server.kafka import CONNECT_SECONDS, Kafka
from prefixwatch.processors.kafka.fetching import REASON_HEADER, open_consumer


class DeadLetter(NamedTuple):
    origin: str
    """TOPIC/PARTITION/OFFSET."""
    time: datetime
    reason: str
    value: bytes
    """Empty if the record did not fit in the dead-letter topic."""


def set_aside(kafka: Kafka, records: Sequence[tuple[Any, str]]) -> None:
    """Takes consumer records with their reasons. Durable once it returns. Raises KafkaError."""
    with _producer(kafka) as producer:
        sent = [_send(producer, kafka, record, record.value, reason) for record, reason in records]
        for future, (record, reason) in zip(sent, records, strict=True):
            try:
                future.get(kafka.delivery_seconds)
            except MessageSizeTooLargeError:
                reason += "; too large to copy, so read it at its origin"
                _send(producer, kafka, record, b"", reason).get(kafka.delivery_seconds)


def waiting(kafka: Kafka) -> Iterator[DeadLetter]:
    """Those that have not been replayed."""
    with closing(_consumer(kafka)) as consumer:
        yield from _read(consumer, kafka)


def replay(kafka: Kafka) -> int:
    """Puts them back on the span topic. One that still cannot be read is set aside again."""
    count = 0
    with closing(_consumer(kafka)) as consumer, _producer(kafka) as producer:
        for letter in _read(consumer, kafka):
            if letter.value:
                producer.send(kafka.topic, letter.value).get(kafka.delivery_seconds)
                count += 1
        consumer.commit(timeout_ms=CONNECT_SECONDS * 1000)
    return count


def _send(producer: Any, kafka: Kafka, record: Any, value: bytes | None, reason: str) -> Any:
    origin = f"{record.topic}/{record.partition}/{record.offset}"
    headers = [(REASON_HEADER, reason.encode())]
    return producer.send(kafka.dead_letters, value, origin.encode(), headers)


@contextmanager
def _producer(kafka: Kafka) -> Iterator[Any]:
    # It compresses, since a record may have fitted its topic only that way. Each record is a batch
    # of its own, so that one that is too large fails alone.
    codec = kafka.tuning.get("compression_type", "zstd")
    producer = kafka.producer(compression_type=codec, batch_size=0, max_request_size=2**31 - 1)
    try:
        yield producer
    finally:
        producer.close(timeout=kafka.delivery_seconds)


def _consumer(kafka: Kafka) -> Any:
    return open_consumer(kafka, f"{kafka.group}-dead-letters")


def _read(consumer: Any, kafka: Kafka) -> Iterator[DeadLetter]:
    """Up to where the topic ends now. A record that was delivered twice is given once."""
    numbers = consumer.partitions_for_topic(kafka.dead_letters)
    partitions = [TopicPartition(kafka.dead_letters, number) for number in sorted(numbers)]
    if not partitions:
        return
    timeout_ms, seen = CONNECT_SECONDS * 1000, set()
    consumer.assign(partitions)
    consumer.pause(*partitions)
    for partition, end in consumer.end_offsets(partitions, timeout_ms).items():
        consumer.resume(partition)
        while (consumer.position(partition, timeout_ms) or 0) < end:
            if not (records := consumer.poll(timeout_ms, max_records=1).get(partition)):
                raise KafkaTimeoutError("the dead-letter topic did not answer")
            [record] = records
            origin = (record.key or b"").decode(errors="replace")
            if origin not in seen:
                seen.add(origin)
                time = datetime.fromtimestamp(record.timestamp / 1000, UTC)
                reason = (dict(record.headers).get(REASON_HEADER) or b"").decode(errors="replace")
                yield DeadLetter(origin, time, reason, bytes(record.value or b""))
        consumer.pause(partition)
