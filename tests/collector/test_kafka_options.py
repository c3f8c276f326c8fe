"""What can be said of Kafka's options with no broker."""

import subprocess
import sys

import pytest
from kafka import KafkaConsumer, KafkaProducer

from prefixwatch.core.server.kafka_tuning import CHOICES, NUMBERS, TEXTS
from tests.support.cli import cli

COLLECT = "collect --kafka 127.0.0.1:1"
OAUTH = f"{COLLECT} --kafka-mechanism OAUTHBEARER"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("collect", "--kafka HOST:PORT"),
        ("collect --kafka 127.0.0.1", "is not HOST:PORT"),
        ("collect --kafka kafka://me:hunter2@127.0.0.1:1", "no scheme or login"),
        (f"{COLLECT} --kafka-user me", "PREFIXWATCH_KAFKA_PASSWORD"),
        (f"{COLLECT} --listen 0.0.0.0:0", "PREFIXWATCH_TOKEN"),
        (f"{COLLECT} --kafka-setting acks=1", "cannot set 'acks'"),
        (f"{COLLECT} --kafka-setting sasl.password=hunter2", "options of their own"),
        (f"{COLLECT} --kafka-setting hunter2", "NAME=VALUE"),
        (f"{COLLECT} --kafka-setting linger.ms=-1", "whole number"),
        (f"{COLLECT} --kafka-setting compression.type=zip", "gzip or snappy"),
        (f"{COLLECT} --kafka-oauth-scope a", "need --kafka-mechanism OAUTHBEARER"),
        (f"{COLLECT} --kafka-mechanism AWS_MSK_IAM --no-kafka-tls", "needs TLS"),
        (OAUTH, "either --kafka-token-file"),
        (f"{OAUTH} --kafka-token-file {__file__} --kafka-oauth-extension a", "NAME=VALUE"),
        ("process --kafka 127.0.0.1:1", "--clickhouse"),
        ("process --reprocess yesterday", "is not a time"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    output = cli(*arguments.split(), code=2)
    assert message in output
    assert "hunter2" not in output


def test_a_client_secret_never_travels_in_the_clear():
    arguments = f"{OAUTH} --kafka-user me --kafka-oauth-url http://login.invalid/token"
    assert "https://" in cli(*arguments.split(), code=2, PREFIXWATCH_KAFKA_PASSWORD="hunter2")


def test_every_setting_is_one_that_a_client_takes():
    assert {*NUMBERS, *TEXTS, *CHOICES} <= {
        *KafkaProducer.DEFAULT_CONFIG,
        *KafkaConsumer.DEFAULT_CONFIG,
    }


def test_importing_changes_nothing_in_kafka_python():
    program = """
import logging
from kafka.net.transport import KafkaTCPTransport
from kafka.record import memory_records

def state():
    log = logging.getLogger("kafka")
    return log.propagate, [*log.handlers], {**vars(memory_records), **vars(KafkaTCPTransport)}

before = state()
import prefixwatch.collector.kafka.sink, prefixwatch.processors.kafka.consumer
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
