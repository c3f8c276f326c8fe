import json
import secrets
import tracemalloc
from contextlib import closing
from dataclasses import replace

import pytest
from kafka import TopicPartition
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from prefixwatch.alerts.settings import Alerting
from prefixwatch.core.errors import SetupError
from prefixwatch.core.otlp import MAX_REQUEST_BYTES, Unavailable
from prefixwatch.processors.kafka import dead_letters
from prefixwatch.processors.kafka.fetching import GATHER_BYTES, gather, open_consumer
from prefixwatch.serving.collecting import run_collector
from prefixwatch.serving.server import run_server
from tests.support.fleet import environment, produce, records_on, run, services, uncommitted
from tests.support.incidents import edited_system, healthy
from tests.support.server import eventually, get, post
from tests.support.spans import nested, otlp, otlp_message, with_span

ONE_BATCH = {"batch_size": 2**27, "max_request_size": 2**27, "linger_ms": 900}


def causes(url):
    return [found["cause"] for found in get(f"{url}/api/mismatches").json()["mismatches"]]


def stored(database):
    return database.tuples("SELECT count() FROM requests")[0][0]


def create(kafka, topic, **configs):
    with closing(kafka.admin()) as admin:
        configs = {name.replace("_", "."): str(value) for name, value in configs.items()}
        admin.create_topics({topic: {"configs": configs}}, wait_for_metadata=True)


def test_an_edit_crosses_the_fleet_and_sigterm_drains(
    tmp_path, kafka, shared_storage, simulator, webhook
):
    env = environment(kafka, shared_storage) | {"PREFIXWATCH_TOKEN": "secret"}
    env |= {"PREFIXWATCH_ADMIN_TOKEN": "boss"}
    bearer, admin = ({"Authorization": f"Bearer {token}"} for token in ("secret", "boss"))
    commands = ("collect", "process", f"process --webhook {webhook.url}")
    with services(tmp_path, env, *commands) as (collect, *processors):
        assert post(collect.url, b"").status == 401
        assert post(processors[0].url, b"", **bearer).status in (404, 405)
        # The producer of the failing block comes last.
        for exchange in reversed(edited_system(simulator)):
            assert post(collect.url, otlp([exchange]), **bearer).status == 200
        eventually(lambda: webhook.alerts, 90)
        eventually(lambda: not uncommitted(kafka), 90)

        def shares():
            return [get(f"{each.url}/healthz").json()["partitions"] for each in processors]

        eventually(lambda: shares() == [6, 6], 90)
        assert b"produced_records_total 3.0" in get(f"{collect.url}/metrics", **admin).data
        assert b"prefixwatch_backlog" in get(f"{processors[0].url}/metrics", **admin).data
        for service in (collect, *processors):
            service.stop()
            assert "ERROR" not in service.log.read_text()

    with shared_storage.open() as database:
        database.command("TRUNCATE TABLE findings")
        assert run("process", "--reprocess", "1h", env=env).stdout == "Reprocessed 3 spans.\n"
        assert database.tuples("SELECT cause FROM mismatches") == [("system_rerendered",)]


def test_serve_goes_through_kafka_and_splits_what_exceeds_its_limit(kafka, storage, simulator):
    create(kafka, kafka.topic, max_message_bytes=10_000)
    request = otlp_message(edited_system(simulator, turns_after=20))
    request.resource_spans[0].scope_spans.add(scope={"name": "other"}, spans=[{"name": "a prompt"}])
    with run_server(storage, kafka=kafka) as server:
        assert post(server.url, request.SerializeToString()).status == 200
        assert post(server.url, b"not otlp").status == 400
        assert post(server.url, with_span(nested(5, payload=b"x" * 10_000))).status == 413
        eventually(lambda: causes(server.url) == ["system_rerendered"] * 20)
    values = [record.value for record in records_on(kafka)]
    assert len(values) > 3
    assert all(ExportTraceServiceRequest.FromString(value).resource_spans for value in values)
    assert b"a prompt" not in b"".join(values)


def test_a_limit_that_is_lowered_costs_only_a_retry(kafka, simulator):
    request = otlp(healthy(simulator, turns=20))
    with run_collector(kafka) as url, closing(kafka.admin()) as admin:
        admin.delete_topics([kafka.topic])
        create(kafka, kafka.topic, max_message_bytes=10_000)
        assert post(url, request).status == 503
        eventually(lambda: post(url, request).status == 200)
        assert get(f"{url}/healthz").status == 200


def test_records_of_another_producer_are_read_in_any_codec(kafka, storage, simulator):
    kafka.prepare_topic(kafka.topic)
    foreign = ExportTraceServiceRequest()
    foreign.resource_spans.add().scope_spans.add(scope={"name": "other"}, spans=[{"name": "GET"}])
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        mixed = foreign.SerializeToString() + otlp(healthy(simulator))
        produce(kafka, mixed, foreign.SerializeToString(), None, compression_type=codec)
    with run_server(storage, kafka=kafka, receive=False) as server:
        eventually(lambda: not uncommitted(kafka))
        assert stored(server.database) == 12
        assert get(f"{server.url}/healthz").json()["dead_letters"] == 0


def test_poison_is_set_aside_listed_and_replayed(kafka, shared_storage, simulator):
    kafka.prepare_topic(kafka.topic)
    create(kafka, kafka.dead_letters, max_message_bytes=10_000)
    poison = [b"not otlp", with_span(b"\x0a\x7f"), b"\xff" + secrets.token_bytes(50_000)]
    produce(kafka, *poison, otlp(healthy(simulator)), partition=0)
    env = environment(kafka)

    def listed():
        lines = run("dead-letters", "list", env=env).stdout.splitlines()
        return {letter["origin"]: letter for letter in map(json.loads, lines)}

    with run_server(shared_storage, kafka=kafka, receive=False) as server:
        eventually(lambda: not uncommitted(kafka))
        assert stored(server.database) == 3
        assert b"dead_letters_total 3.0" in get(f"{server.url}/metrics").data
    garbage, corrupt, large = (letter for _, letter in sorted(listed().items()))
    assert (garbage["origin"], garbage["bytes"]) == (f"{kafka.topic}/0/0", 8)
    assert "not a protobuf" in garbage["reason"]
    assert "Span is corrupt" in corrupt["reason"]
    assert "read it at its origin" in large["reason"]

    assert run("dead-letters", "replay", env=env).stdout == f"Sent 2 back to {kafka.topic}.\n"
    assert list(dead_letters.waiting(kafka)) == []
    values = [record.value for record in records_on(kafka)]
    assert [values.count(value) for value in poison] == [2, 2, 1]


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_batch_that_swells_too_far_is_one_dead_letter(kafka, storage, simulator, codec):
    create(kafka, kafka.topic)
    with closing(kafka.producer(compression_type=codec, **ONE_BATCH)) as producer:
        for _ in range(7):
            producer.send(kafka.topic, bytes(10 * 2**20))
    produce(kafka, otlp(healthy(simulator)))
    with run_server(storage, kafka=kafka, receive=False) as server:
        eventually(lambda: not uncommitted(kafka))
        assert stored(server.database) == 3
    [letter] = dead_letters.waiting(kafka)
    assert "offsets 0 to 6 is over 64 MiB" in letter.reason
    assert dead_letters.replay(kafka) == 0


def test_a_fetch_is_decompressed_only_as_far_as_it_is_taken(kafka):
    create(kafka, kafka.topic)
    produce(kafka, *[bytes(900_000)] * 300, compression_type="zstd")
    with closing(open_consumer(kafka, kafka.group)) as consumer:
        consumer.subscribe([kafka.topic])
        tracemalloc.start()
        offsets = []
        while len(offsets) < 300:
            offsets += [record.offset for some in gather(consumer).values() for record in some]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert offsets == list(range(300))
    assert peak < GATHER_BYTES + 2 * MAX_REQUEST_BYTES


def delete_before(kafka, partition, offset):
    with closing(kafka.admin()) as admin:
        admin.delete_records({TopicPartition(kafka.topic, partition): offset})


def expired(server):
    return get(f"{server.url}/healthz").json()["expired_records"]


def test_records_that_expired_unread_are_counted_and_alert(
    kafka, storage, simulator, webhook, caplog
):
    kafka.prepare_topic(kafka.topic, partitions=2)
    first, *rest = (otlp([exchange]) for exchange in healthy(simulator, turns=4))
    produce(kafka, first, partition=0)
    with run_server(storage, kafka=kafka, receive=False):
        eventually(lambda: not uncommitted(kafka))
    # The second partition has never been read, and is left with no record to notice a gap by.
    for partition in (0, 1):
        produce(kafka, *rest, partition=partition)
        delete_before(kafka, partition, 3)
    alerting = Alerting(webhook=webhook.url)
    with run_server(storage, kafka=kafka, receive=False, alerting=alerting) as server:
        eventually(lambda: not uncommitted(kafka))
        assert expired(server) == 5
    assert "Kafka deleted 2 records" in caplog.text
    with run_server(storage, kafka=kafka, receive=False, alerting=alerting) as server:
        eventually(lambda: "expired_records" in json.dumps(webhook.alerts), 90)
        assert expired(server) == 0


def test_records_that_expire_while_storing_fails_are_counted(
    kafka, storage, simulator, monkeypatch
):
    refused = []

    def refuse(requests):
        refused.append(len(requests))
        raise Unavailable("away")

    kafka.prepare_topic(kafka.topic, partitions=1)
    with run_server(storage, kafka=kafka, receive=False) as server:
        monkeypatch.setattr(server.pipeline, "store", refuse)
        produce(kafka, *(otlp([exchange]) for exchange in healthy(simulator)))
        eventually(lambda: 3 in refused)
        delete_before(kafka, 0, 2)
        eventually(lambda: refused[-1] == 1)
        monkeypatch.undo()
        eventually(lambda: not uncommitted(kafka))
        assert (stored(server.database), expired(server)) == (1, 2)


def test_client_settings_reach_the_broker(kafka, storage, simulator):
    # The first three are what Azure Event Hubs asks for.
    settings = "request.timeout.ms=60000 session.timeout.ms=30000 connections.max.idle.ms=180000"
    settings += " client_id=ours compression.type=lz4 max.request.size=10000"
    tuned = replace(kafka, settings=tuple(settings.split()))
    with run_server(storage, kafka=tuned) as server, closing(kafka.admin()) as admin:
        assert post(server.url, otlp(healthy(simulator, turns=20))).status == 200
        eventually(lambda: stored(server.database) == 20)
        [member] = admin.describe_groups([kafka.group])[kafka.group]["members"]
    assert member["client_id"] == "ours"
    assert max(len(record.value) for record in records_on(kafka)) < 10_000

    clashing = replace(kafka, settings=("connections.max.idle.ms=1000",))
    with pytest.raises(SetupError, match="--kafka-setting"), run_server(storage, kafka=clashing):
        pass
