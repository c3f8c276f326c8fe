"""How far a consumer is behind, whether it is stuck, and whether Kafka deleted what it needed."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError, UnknownTopicOrPartitionError
from prometheus_client import CollectorRegistry, Counter, Gauge

from prefixwatch.processors.store.heartbeats import Heartbeat

TIMEOUT_MS = 10_000
CHECK_SECONDS = 2
STUCK_SECONDS = 60

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, topic: str, heartbeat: Heartbeat, metrics: CollectorRegistry) -> None:
        self._topic, self._heartbeat = topic, heartbeat
        self.partitions = 0
        self._expired = Counter(
            "prefixwatch_expired_records", "Records that Kafka deleted unread.", registry=metrics
        )
        assigned = Gauge("prefixwatch_partitions", "Partitions being read.", registry=metrics)
        assigned.set_function(lambda: self.partitions)
        self.restart()

    def restart(self) -> None:
        self._reached: dict[Any, int] = {}
        self._waiting: dict[Any, tuple[int, float]] = {}
        self._check_at = 0.0
        self.partitions = 0

    def follow(self, consumer: Any, batch: Mapping[Any, Sequence[Any]]) -> bool:
        """Call it after each poll. True if it heard from Kafka. Raises KafkaError."""
        self.partitions = len(consumer.assignment())
        oldest = min((records[0].timestamp / 1000 for records in batch.values()), default=None)
        if oldest or not self._heartbeat.backlog:
            self._heartbeat.upstream_lag = max(time.time() - oldest, 0) if oldest else 0
        for partition, records in batch.items():
            if records[0].offset > self._reached.get(partition, 0):
                self._count_expired(consumer, partition, records[0].offset)
            self._reached[partition] = records[-1].offset + 1
        if due := time.monotonic() >= self._check_at:
            self._check(consumer, batch)
            self._check_at = time.monotonic() + CHECK_SECONDS
        return due and self.partitions > 0

    def _check(self, consumer: Any, batch: Mapping[Any, Sequence[Any]]) -> None:
        """An empty poll looks the same whether the topic is idle or the broker is gone."""
        assigned, now = consumer.assignment(), time.monotonic()
        if not assigned and not consumer.partitions_for_topic(self._topic):
            raise UnknownTopicOrPartitionError(self._topic)
        ends = consumer.end_offsets(list(assigned) or [TopicPartition(self._topic, 0)], TIMEOUT_MS)
        backlog, waiting = 0, {}
        for partition in assigned:
            position = consumer.position(partition, TIMEOUT_MS)
            if position is None:
                raise KafkaTimeoutError(f"no offset for partition {partition.partition}")
            unstored = batch[partition][0].offset if partition in batch else position
            backlog += max(ends[partition] - unstored, 0)
            if position < ends[partition] and not batch:
                before, since = self._waiting.get(partition, (None, now))
                waiting[partition] = (position, since if before == position else now)
                if now - waiting[partition][1] > STUCK_SECONDS:
                    raise KafkaTimeoutError(f"partition {partition.partition} gives no records")
        self._heartbeat.backlog, self._waiting = backlog, waiting

    def _count_expired(self, consumer: Any, partition: Any, offset: int) -> None:
        committed = consumer.committed(partition, timeout_ms=TIMEOUT_MS)
        if committed is not None and committed < offset:
            start = consumer.beginning_offsets([partition], TIMEOUT_MS)[partition]
            if (lost := min(start, offset) - committed) > 0:
                self._expired.inc(lost)
                log.error(
                    "Kafka deleted %d records of partition %d before they were read. "
                    "Raise the topic's retention.",
                    lost,
                    partition.partition,
                )
