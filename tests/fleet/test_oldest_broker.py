"""Every kind of request that prefixwatch makes, on the oldest Kafka that the docs name."""

from dataclasses import replace

from prefixwatch.core.server.kafka import Kafka
from prefixwatch.doctor.queue import check_kafka
from prefixwatch.processors.kafka import dead_letters
from prefixwatch.serving.server import run_server
from tests.support.fleet import ROOT, carries_spans, produce, uncommitted
from tests.support.kafka.broker import OLDEST, PASSWORD, USER
from tests.support.server import eventually


def test_topics_are_created_and_spans_and_dead_letters_cross(oldest_broker, storage, simulator):
    assert f"Kafka {OLDEST.rpartition('.')[0]} or later" in (ROOT / "docs/fleet.md").read_text()
    kafka = Kafka(oldest_broker.address)
    login = {"user": USER, "password": PASSWORD, "ca": oldest_broker.cert}
    secured = replace(kafka, brokers=oldest_broker.addresses["SASL_SSL"], **login)
    assert carries_spans(secured, storage, simulator)
    produce(kafka, b"not otlp")
    with run_server(storage, kafka=kafka, receive=False):
        eventually(lambda: not uncommitted(kafka), 90)
        found = [check.found for check in check_kafka(kafka)]
    assert "prefixwatch-spans has 12 partitions; readers: 1" in found
    assert dead_letters.replay(kafka) == 1
