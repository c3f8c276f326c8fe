"""Every part of the fleet fails in turn, and the result must be that of a run where none did.

Reads from ClickHouse lag behind writes, as those of replicas do.
PREFIXWATCH_FAULT_SPANS sets the size. `pytest -s` shows the figures.
"""

import os
import signal
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import urllib3
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from prefixwatch.core.server.kafka import PARTITIONS
from prefixwatch.processors.kafka import dead_letters
from prefixwatch.processors.store.database import chunks
from tests.fleet.fault_traffic import Senders, differences, disordered, otlp_requests, summary
from tests.fleet.tcp_relay import Relay
from tests.support.fleet import Service, environment, produce, uncommitted
from tests.support.server import eventually, get
from tests.support.spans import with_span

SPANS = int(os.environ.get("PREFIXWATCH_FAULT_SPANS", 4000))
LAG_SECONDS = 0.5
PATIENCE = 180 + SPANS / 200
POISON = [b"not otlp", with_span(b"\x0a\x7f")]
OPENED = "SELECT id, min(ingested) FROM openings GROUP BY id ORDER BY id"
"""When each incident first counted as new, which is what pages."""


def wait(check):
    return eventually(lambda: check() or time.sleep(0.2), PATIENCE)


def health(service):
    return get(f"{service.url}/healthz").json()


class Fleet(ExitStack):
    """Each fault takes the requests to send while it happens."""

    def __init__(self, folder, broker, kafka, front, storage, webhook):
        super().__init__()
        self.broker, self.kafka, self.front = broker, kafka, front
        self._folder, self._storage, self._webhook = folder, storage, webhook

    def start(self):
        """Together, on a topic and a database that do not exist yet."""
        self.lag(LAG_SECONDS)
        server = urlsplit(self._storage.clickhouse)
        self.relays = [self.enter_context(Relay(server.hostname, server.port)) for _ in range(2)]
        self.processors = []
        for number, relay in enumerate(self.relays):
            login, at, _ = server.netloc.rpartition("@")
            url = server._replace(netloc=f"{login}{at}127.0.0.1:{relay.port}").geturl()
            storage = replace(self._storage, clickhouse=url)
            arguments = ("process", "--webhook", self._webhook.url)
            self.processors.append(self._service(f"process-{number}", storage, *arguments))
        self.collect = self._service("collect", None, "collect").ready()
        self.senders = self.enter_context(Senders(self.collect.url))
        self._balanced()

    def lag(self, seconds):
        if self.front:
            assert urllib3.request("PUT", f"{self.front.url}/lag?seconds={seconds}").status == 200

    def kill_a_processor_mid_batch(self, requests):
        relay, victim = self.relays[0], self.processors[0]
        relay.trigger = b"format_schema_message_name"
        list(self.senders.send(requests))
        wait(lambda: not relay.answering.is_set())
        victim.kill()
        relay.answering.set()
        assert uncommitted(self.kafka)
        victim.start()

    def kill_collect(self, requests):
        self.broker.process.send_signal(signal.SIGSTOP)
        try:
            acknowledged, sending = self.senders.answers[200], self.senders.send(requests)
            time.sleep(1)
            assert self.senders.answers[200] == acknowledged
            self.collect.kill()
        finally:
            self.broker.process.send_signal(signal.SIGCONT)
        self.collect.start().ready()
        list(sending)

    def kill_the_broker(self, requests):
        self._balanced()
        half = len(requests) // 2
        list(self.senders.send(requests[:half]))
        self.broker.kill()
        try:
            refusals, sending = self.senders.answers[503], self.senders.send(requests[half:])
            wait(lambda: self.senders.answers[503] > refusals)
            assert health(self.collect)["status"] == "failing"
            wait(lambda: "consuming" in health(self.processors[1])["failing"])
        finally:
            self.broker.start()
        list(sending)

    def take_clickhouse_away(self, requests):
        self._balanced()
        half = len(requests) // 2
        list(self.senders.send(requests[:half]))
        for relay in self.relays:
            relay.cut = True
        try:
            if self.front:
                self.front.kill()
            list(self.senders.send(requests[half:]))
            wait(lambda: any(s["backlog"] and s["refusals"] for s in map(health, self.processors)))
            assert uncommitted(self.kafka)
        finally:
            if self.front:
                self.front.start()
                self.lag(LAG_SECONDS)
        for relay in self.relays:
            relay.cut = False

    def rebalance_among_poison(self, requests):
        sending = self.senders.send(requests)
        produce(self.kafka, *POISON, partition=0)
        self.processors[1].stop()
        produce(self.kafka, *POISON, partition=PARTITIONS - 1)
        self.processors[1].start()
        list(sending)
        self._balanced()

    def replay_from_the_start(self):
        for processor in self.processors:
            processor.stop()
        start = {
            TopicPartition(self.kafka.topic, n): OffsetSpec.EARLIEST for n in range(PARTITIONS)
        }
        with closing(self.kafka.admin()) as admin:
            wait(
                lambda: (
                    admin.reset_group_offsets(self.kafka.group, start) and uncommitted(self.kafka)
                )
            )
        for processor in self.processors:
            processor.start()
        wait(lambda: not uncommitted(self.kafka))
        for processor in self.processors:
            processor.ready().stop()

    def _service(self, name, storage, *arguments):
        env = environment(self.kafka, storage)
        return self.enter_context(Service(self._folder / f"{name}.log", env, *arguments))

    def _balanced(self):
        for processor in self.processors:
            processor.ready()
        shares = [("ok", PARTITIONS // 2)] * 2
        wait(
            lambda: [(s["status"], s["partitions"]) for s in map(health, self.processors)] == shares
        )


@pytest.mark.timeout(PATIENCE * 5)
def test_faults_change_no_result(
    tmp_path, broker, kafka, front, shared_storage, webhook, pipeline, database
):
    requests, began = otlp_requests(SPANS), time.monotonic()
    for some in chunks(requests, 100):
        assert pipeline.store(some) == {}
        pipeline.settle()
    clean = summary(database)
    assert clean["requests"][0] == SPANS + 40
    assert clean["mismatches"][0] > SPANS // 50

    def note(step):
        print(f"{time.monotonic() - began:6.1f} s  {step}")

    fleet = Fleet(tmp_path, broker, kafka, front, shared_storage, webhook)
    with fleet, shared_storage.open() as faulty:
        note(f"clean run: { {view: count for view, (count, _) in clean.items()} }")
        fleet.callback(fleet.lag, 0)
        fleet.start()
        faults = [
            fleet.kill_a_processor_mid_batch,
            fleet.kill_collect,
            fleet.kill_the_broker,
            fleet.take_clickhouse_away,
            fleet.rebalance_among_poison,
        ]
        for fault, share in zip(faults, disordered(requests, len(faults)), strict=True):
            fault(share)
            note(fault.__name__)

        # Before the replay, which would bring back anything that a processor had lost.
        wait(lambda: not uncommitted(kafka))
        with suppress(AssertionError):
            wait(lambda: summary(faulty) == clean or time.sleep(1))
        fleet.lag(0)
        assert differences(faulty, database) == {}
        opened = faulty.tuples(OPENED)
        assert [row[0] for row in opened] == [row[0] for row in database.tuples(OPENED)]
        wait(lambda: webhook.alerts)
        note(f"equal, with {len(opened)} incidents; answers: {dict(fleet.senders.answers)}")

        fleet.lag(LAG_SECONDS)
        fleet.replay_from_the_start()
        fleet.lag(0)
        assert differences(faulty, database) == {}
        assert faulty.tuples(OPENED) == opened
        [(stored,)] = faulty.tuples("SELECT sum(spans) FROM heartbeats")
        assert stored > 1.5 * SPANS
        note(f"equal after a replay; processors counted {stored:,} spans in all")

    assert sorted(letter.value for letter in dead_letters.waiting(kafka)) == sorted(POISON * 2)
    for log in tmp_path.glob("*.log"):
        assert urlsplit(shared_storage.clickhouse).password not in log.read_text()
