"""The receiver's way into Kafka."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from kafka.errors import KafkaError
from prometheus_client import CollectorRegistry, Counter, Gauge

from prefixwatch.collector.kafka.records import to_records
from prefixwatch.core.otlp import MAX_SPAN_BYTES, BadRequest, Unavailable
from prefixwatch.core.server.kafka import Kafka

BATCH_HEADER_BYTES = 128
RECONNECT_SECONDS = 0.5

log = logging.getLogger(__name__)


class KafkaSink:
    """A context manager. After a failure it refuses at once, until a new producer has connected.

    Spans therefore wait with their senders while Kafka is away, and never in this process.
    """

    def __init__(self, kafka: Kafka, metrics: CollectorRegistry) -> None:
        self._kafka = kafka
        self._producer: Any = None
        self._limit = 0
        self._failing, self._stopping = False, threading.Event()
        self._thread = threading.Thread(target=self._repair, name="prefixwatch-kafka", daemon=True)
        self._records = Counter(
            "prefixwatch_produced_records", "Records that Kafka acknowledged.", registry=metrics
        )
        self._bytes = Counter("prefixwatch_produced_bytes", "Their size.", registry=metrics)
        up = Gauge("prefixwatch_producer_up", "1 while Kafka takes records.", registry=metrics)
        up.set_function(lambda: self._producer is not None)

    def __enter__(self) -> Self:
        with self._kafka.naming_errors():
            self._connect()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._disconnect()

    def health(self) -> dict[str, object]:
        failing = [] if self._producer else ["producing"]
        return {"status": "failing" if failing else "ok", "failing": failing}

    def store(self, requests: Sequence[bytes]) -> dict[int, BadRequest]:
        """A core.otlp.Sink: once it returns, every in-sync replica has the spans."""
        if not (producer := self._producer):
            raise Unavailable("Kafka cannot take spans now; see the server's log")
        refused: dict[int, BadRequest] = {}
        sent, size = [], 0
        try:
            for position, request in enumerate(requests):
                try:
                    records, too_large = to_records(request, self._limit)
                except BadRequest as error:
                    refused[position] = error
                    continue
                if too_large:
                    refused[position] = too_large
                sent += [producer.send(self._kafka.topic, record) for record in records]
                size += sum(map(len, records))
            deadline = time.monotonic() + self._kafka.delivery_seconds
            for future in sent:
                future.get(max(deadline - time.monotonic(), 0.001))
        except KafkaError as error:
            if not self._failing:
                log.error("Producing fails: %s", self._kafka.explain(error))
            self._failing = True
            self._disconnect()
            raise Unavailable("Kafka cannot take spans now; see the server's log") from error
        if self._failing and sent:
            log.info("Producing works again")
            self._failing = False
        self._records.inc(len(sent))
        self._bytes.inc(size)
        return refused

    def _connect(self) -> None:
        """Reads the topic's limit again, in case a lower one is what failed."""
        allowed = self._kafka.tuning.get("max_request_size", MAX_SPAN_BYTES)
        batch_bytes = min(self._kafka.prepare_topic(self._kafka.topic), allowed, MAX_SPAN_BYTES)
        self._limit = batch_bytes - BATCH_HEADER_BYTES
        self._producer = self._kafka.producer(max_request_size=batch_bytes, batch_size=self._limit)

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            # Closing first waits for what is unsent, and raises if it must give up.
            with suppress(KafkaError):
                producer.close(timeout=0)

    def _repair(self) -> None:
        while not self._stopping.wait(RECONNECT_SECONDS):
            if not self._producer:
                # Whatever went wrong, nothing else would try again.
                with suppress(Exception):
                    self._connect()
