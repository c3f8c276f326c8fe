"""Feeds a pipeline from Kafka. An offset is committed only once its record is stored or set aside.

Storing a span twice changes nothing, so every failure has the same cure: read it again.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Self

from kafka.errors import KafkaError
from prometheus_client import CollectorRegistry

from prefixwatch.core.otlp import MAX_REQUEST_BYTES, Unavailable
from prefixwatch.core.server.kafka import Kafka
from prefixwatch.processors.kafka.dead_letters import set_aside
from prefixwatch.processors.kafka.fetching import gather, open_consumer, refusal
from prefixwatch.processors.kafka.progress import Batch, Progress
from prefixwatch.processors.pipeline.processor import Pipeline

INSERT_SECONDS = 0.1
"""The least time from one insert to the next, since each makes a part in several tables."""
RETRY_SECONDS = 1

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
            # Settings that the client refuses should stop the start, not be retried for ever.
            self._join().close(autocommit=False)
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
        return open_consumer(self._kafka, self._kafka.group)

    def _consume(self, consumer: Any) -> None:
        consumer.subscribe([self._kafka.topic])
        while not self._stopping.is_set():
            batch = gather(consumer)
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
            self._progress.commit(consumer, batch)
            if self._failing and checked:
                log.info("Consuming works again")
                self._failing = False
            if batch:
                self._stopping.wait(began + INSERT_SECONDS - time.monotonic())

    def _store(self, batch: Batch) -> None:
        readable, dead = [], []
        for record in chain.from_iterable(batch.values()):
            if reason := refusal(record):
                dead.append((record, reason))
            elif record.value:
                readable.append(record)
        unread = len(dead)  # The pipeline counts those that it refuses.
        for records in _inserts(readable):
            refused = self._pipeline.store([record.value for record in records])
            dead += [(records[position], str(error)) for position, error in refused.items()]
        if dead:
            set_aside(self._kafka, dead)
            self._pipeline.heartbeat.count("dead_letters", unread)
            log.warning(
                "Moved %d records to %s. The first: %s",
                len(dead),
                self._kafka.dead_letters,
                dead[0][1],
            )


def _inserts(records: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """One, unless a large record takes them past what the pipeline accepts at once."""
    start = size = 0
    for end, record in enumerate(records):
        size += len(record.value)
        if size > MAX_REQUEST_BYTES:
            yield records[start:end]
            start, size = end, len(record.value)
    if records:
        yield records[start:]
