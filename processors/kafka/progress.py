"""How far a consumer has got, whether it is stuck, and whether Kafka deleted what it needed.

When Kafka has deleted the next record, the client skips ahead without a word. So an offset is
committed only from here, after every record before it has been stored or counted as lost.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import (
    CommitFailedError,
    KafkaTimeoutError,
    RebalanceInProgressError,
    UnknownTopicOrPartitionError,
)
from prometheus_client import CollectorRegistry, Gauge

from prefixwatch.processors.store.heartbeats import Heartbeat

TIMEOUT_MS = 10_000
CHECK_SECONDS = 2
STUCK_SECONDS = 60

Batch = Mapping[Any, Sequence[Any]]
"""Records by partition."""

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, topic: str, heartbeat: Heartbeat, metrics: CollectorRegistry) -> None:
        self._topic, self._heartbeat = topic, heartbeat
        assigned = Gauge("prefixwatch_partitions", "Partitions being read.", registry=metrics)
        assigned.set_function(lambda: self.partitions)
        self.restart()

    def restart(self) -> None:
        self._next: dict[Any, int] = {}
        """For each partition, the first offset that is neither stored nor counted as lost."""
        self._committed: dict[Any, int] = {}
        self._waiting: dict[Any, tuple[int, float]] = {}
        self._check_at = 0.0
        self.partitions = 0

    def follow(self, consumer: Any, batch: Batch) -> bool:
        """Call it after each poll. True if it heard from Kafka. Raises KafkaError."""
        assigned = consumer.assignment()
        self.partitions = len(assigned)
        for partition in self._next.keys() - assigned:
            del self._next[partition]
        oldest = min((records[0].timestamp / 1000 for records in batch.values()), default=None)
        if oldest or not self._heartbeat.backlog:
            self._heartbeat.upstream_lag = max(time.time() - oldest, 0) if oldest else 0
        for partition, records in batch.items():
            self._move_to(consumer, partition, records[0].offset)
        if due := time.monotonic() >= self._check_at:
            self._check(consumer, batch)
            self._check_at = time.monotonic() + CHECK_SECONDS
        return due and self.partitions > 0

    def commit(self, consumer: Any, stored: Batch) -> None:
        """What a rebalance or a timeout keeps from being committed is tried again next time."""
        self._next |= {partition: records[-1].offset + 1 for partition, records in stored.items()}
        moved = {
            partition: self._next[partition]
            for partition in self._next.keys() & consumer.assignment()
            if self._next[partition] != self._committed.get(partition)
        }
        if moved:
            with suppress(CommitFailedError, RebalanceInProgressError, KafkaTimeoutError):
                offsets = {key: OffsetAndMetadata(offset, "", -1) for key, offset in moved.items()}
                consumer.commit(offsets, timeout_ms=TIMEOUT_MS)
                self._committed |= moved

    def _check(self, consumer: Any, batch: Batch) -> None:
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
            if partition not in batch:
                self._move_to(consumer, partition, position)
            backlog += max(ends[partition] - self._next[partition], 0)
            if position < ends[partition] and not batch:
                before, since = self._waiting.get(partition, (None, now))
                waiting[partition] = (position, since if before == position else now)
                if now - waiting[partition][1] > STUCK_SECONDS:
                    raise KafkaTimeoutError(f"partition {partition.partition} gives no records")
        self._heartbeat.backlog, self._waiting = backlog, waiting

    def _move_to(self, consumer: Any, partition: Any, offset: int) -> None:
        """Reading goes on at `offset`. After a jump, Kafka may have deleted what lay between."""
        expected = self._next.get(partition)
        if offset > (expected or 0):
            # Another processor may have read on in the meantime. A new group has lost nothing.
            committed = consumer.committed(partition, timeout_ms=TIMEOUT_MS)
            known = [each for each in (expected, committed) if each is not None]
            if (unread := max(known, default=offset)) < offset:
                start = consumer.beginning_offsets([partition], TIMEOUT_MS)[partition]
                self._count_expired(partition, min(start, offset) - unread)
        self._next[partition] = offset

    def _count_expired(self, partition: Any, lost: int) -> None:
        if lost > 0:
            self._heartbeat.count("expired_records", lost)
            log.error(
                "Kafka deleted %d records of partition %d before they were read. "
                "Raise the topic's retention.",
                lost,
                partition.partition,
            )
