"""Feeds a pipeline from Kafka. An offset is committed only once its record is stored or set aside.

Storing a span twice changes nothing, so every failure has the same cure: read it again.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from kafka.errors import CommitFailedError, KafkaError, KafkaTimeoutError, RebalanceInProgressError
from prometheus_client import CollectorRegistry

from prefixwatch.core.kafka import Kafka
from prefixwatch.core.otlp import MAX_REQUEST_BYTES, Unavailable
from prefixwatch.processors.kafka.dead_letters import set_aside
from prefixwatch.processors.kafka.progress import TIMEOUT_MS, Progress
from prefixwatch.processors.pipeline import Pipeline

FETCH_BYTES = 8 * 2**20
"""kafka-python copies a fetch several times, which costs twice as much for a larger one."""
BATCH_BYTES = 32 * 2**20
FETCH_RECORDS = 20_000
INSERT_SECONDS = 0.1
"""The least time from one insert to the next, since each makes a part in several tables."""
RETRY_SECONDS = 1
SESSION_SECONDS = 10
"""How long the partitions of a killed processor wait for another."""

log = logging.getLogger(__name__)


class Consumer:
    """A context manager. Leaving it finishes the batch under way, commits, and leaves the group."""

    def __init__(self, kafka: Kafka, pipeline: Pipeline, metrics: CollectorRegistry) -> None:
        self._kafka, self._pipeline = kafka, pipeline
        self._progress = Progress(kafka.topic, pipeline.heartbeat, metrics)
        self._failing, self._stopping = False, threading.Event()
        self._thread = threading.Thread(target=self._run, name="prefixwatch-consume", daemon=True)

    def __enter__(self) -> Self:
        with self._kafka.naming_errors():
            self._kafka.prepare_topic(self._kafka.topic)
            self._kafka.prepare_topic(self._kafka.dead_letters, partitions=1)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def health(self) -> dict[str, object]:
        health = self._pipeline.health() | {"partitions": self._progress.partitions}
        if self._failing:
            others = health["failing"] if isinstance(health["failing"], list) else []
            health |= {"status": "failing", "failing": ["consuming", *others]}
        return health

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                consumer = self._join()
                try:
                    self._consume(consumer)
                finally:
                    consumer.close(autocommit=False, timeout_ms=2000)
            except Exception as error:
                if not self._failing:
                    unexpected = not isinstance(error, KafkaError)
                    log.error(
                        "Consuming fails: %s", self._kafka.explain(error), exc_info=unexpected
                    )
                self._failing = True
                self._stopping.wait(RETRY_SECONDS)

    def _join(self) -> Any:
        self._progress.restart()
        return self._kafka.consumer(
            self._kafka.group,
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            fetch_max_bytes=FETCH_BYTES,
            max_partition_fetch_bytes=FETCH_BYTES,
            max_poll_records=FETCH_RECORDS,
            metadata_max_age_ms=30_000,
        )

    def _consume(self, consumer: Any) -> None:
        consumer.subscribe([self._kafka.topic])
        uncommitted = False
        while not self._stopping.is_set():
            batch = _gather(consumer)
            began = time.monotonic()
            checked = self._progress.follow(consumer, batch)
            try:
                self._store(batch)
            except Unavailable:
                # Polling goes on, so that the group can rebalance and the lag stays known.
                for partition in batch.keys() & consumer.assignment():
                    consumer.seek(partition, batch[partition][0].offset)
                self._stopping.wait(RETRY_SECONDS)
                continue
            if batch or uncommitted:
                uncommitted = not _commit(consumer)
            if self._failing and checked:
                log.info("Consuming works again")
                self._failing = False
            if batch:
                self._stopping.wait(began + INSERT_SECONDS - time.monotonic())

    def _store(self, batch: Mapping[Any, Sequence[Any]]) -> None:
        readable, dead = [], []
        for record in (record for records in batch.values() for record in records if record.value):
            if len(record.value) > MAX_REQUEST_BYTES:
                dead.append((record, f"the record is over {MAX_REQUEST_BYTES >> 20} MiB"))
                self._pipeline.heartbeat.count("dead_letters")
            else:
                readable.append(record)
        for records in _inserts(readable):
            refused = self._pipeline.store([record.value for record in records])
            dead += [(records[position], str(error)) for position, error in refused.items()]
        if dead:
            set_aside(self._kafka, dead)
            log.warning(
                "Moved %d records to %s. The first: %s",
                len(dead),
                self._kafka.dead_letters,
                dead[0][1],
            )


def _gather(consumer: Any) -> dict[Any, list[Any]]:
    """One fetch, or several while they come back full."""
    batch: dict[Any, list[Any]] = defaultdict(list)
    total = 0
    while total < BATCH_BYTES:
        before = total
        for partition, records in consumer.poll(timeout_ms=100 if batch else 500).items():
            batch[partition] += records
            total += sum(record.serialized_value_size for record in records)
        if total - before < FETCH_BYTES // 2:
            break
    return dict(batch)


def _inserts(records: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """One, unless the records were compressed and have grown past what the pipeline takes."""
    start = size = 0
    for end, record in enumerate(records):
        size += len(record.value)
        if size > MAX_REQUEST_BYTES:
            yield records[start:end]
            start, size = end, len(record.value)
    if records:
        yield records[start:]


def _commit(consumer: Any) -> bool:
    with suppress(CommitFailedError, RebalanceInProgressError, KafkaTimeoutError):
        consumer.commit(timeout_ms=TIMEOUT_MS)
        return True
    return False
