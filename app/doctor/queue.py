"""The topic, its readers and its dead letters. It changes nothing in Kafka."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from kafka.errors import CoordinatorNotAvailableError, KafkaError, TopicAuthorizationFailedError

from prefixwatch.core.server.kafka import Kafka
from prefixwatch.doctor import Check
from prefixwatch.processors.kafka.dead_letters import waiting

MAX_COUNTED = 100


def check_kafka(kafka: Kafka) -> Iterator[Check]:
    try:
        yield from _check_topic(kafka)
        if letters := [letter.reason for letter in islice(waiting(kafka), MAX_COUNTED)]:
            count = f"{len(letters)}{' or more' * (len(letters) == MAX_COUNTED)}"
            found = f"dead letters: {count}. The first: {letters[0]}"
            yield Check("kafka", "warn", found, "See `prefixwatch dead-letters list`.")
    except KafkaError as error:
        yield Check("kafka", "fail", kafka.explain(error))


def _check_topic(kafka: Kafka) -> Iterator[Check]:
    with closing(kafka.admin()) as admin:
        [topic] = admin.describe_topics([kafka.topic])
        if topic["error_code"] == TopicAuthorizationFailedError.errno:
            raise TopicAuthorizationFailedError(kafka.topic)
        if not (partitions := topic["partitions"]):
            fix = "`collect` and `process` create it. Give them the same --kafka-topic."
            yield Check("kafka", "fail", f"there is no topic {kafka.topic}", fix)
            return
        try:
            members = len(admin.describe_groups([kafka.group])[kafka.group]["members"])
        except CoordinatorNotAvailableError:
            members = 0  # no group has used this cluster yet
    if not members:
        fix = "Start `prefixwatch process` with this --kafka-topic and --kafka-group."
        yield Check("kafka", "fail", f"group {kafka.group} has no reader", fix)
    else:
        found = f"{kafka.topic} has {len(partitions)} partitions; readers: {members}"
        yield Check("kafka", "ok", found)
    if min(len(partition["isr_nodes"]) for partition in partitions) < 2:
        fix = "Losing that broker's disk loses spans not yet read. Use three replicas."
        yield Check("kafka", "warn", "a partition has no second in-sync replica", fix)
