"""A broker, a ClickHouse that processes can share, and prefixwatch's commands as processes."""

import os
import re
import secrets
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import pytest
from kafka import TopicPartition

from prefixwatch.core.server.kafka import Kafka
from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.support import clickhouse_front
from tests.support.incidents import edited_system
from tests.support.kafka.broker import OLDEST, Broker, free_port
from tests.support.programs import need
from tests.support.server import eventually, get, post
from tests.support.spans import otlp

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need("java", "mvn", "openssl")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="module")
def oldest_broker(tmp_path_factory):
    need("java", "mvn", "openssl")
    with Broker(tmp_path_factory.mktemp("kafka"), version=OLDEST) as broker:
        yield broker


@pytest.fixture
def kafka(broker):
    """Settings for a topic and a group that no other test uses."""
    name = f"test-{secrets.token_hex(4)}"
    return Kafka(broker.address, topic=name, group=name)


@pytest.fixture(scope="session")
def front(tmp_path_factory):
    """None where PREFIXWATCH_TEST_CLICKHOUSE gives the http:// URL of a real server."""
    if os.environ.get("PREFIXWATCH_TEST_CLICKHOUSE"):
        yield None
    else:
        with Front(tmp_path_factory.mktemp("clickhouse")) as front:
            yield front


@pytest.fixture
def shared_storage(front):
    """A database of the test's own, behind the front or on the real server."""
    url = front.url if front else os.environ["PREFIXWATCH_TEST_CLICKHOUSE"]
    storage = Storage(clickhouse=url, database=f"test_{secrets.token_hex(4)}")
    yield storage
    with storage.open() as database, closing(database.connect()) as client:
        client.command(f"DROP DATABASE IF EXISTS {database.name}")


class Front:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        login = f"{clickhouse_front.USER}:{clickhouse_front.PASSWORD}"
        self.url = f"http://{login}@127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [sys.executable, "-m", clickhouse_front.__name__, self._folder, str(self._port)]
        self.process = subprocess.Popen(command, cwd=ROOT)

        def listening():
            assert self.process.poll() is None
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return True

        eventually(listening, 120)

    def kill(self):
        self.process.kill()
        self.process.wait()


def environment(kafka=None, storage=None):
    """The settings as variables, without any that the developer has set."""
    settings = {
        f"KAFKA_{name}": " ".join(value) if isinstance(value, tuple) else value
        for name, value in (asdict(kafka) if kafka else {}).items()
    }
    settings["KAFKA"] = settings.pop("KAFKA_brokers", None)
    settings |= vars(storage) if storage else {}
    outside = {k: v for k, v in os.environ.items() if not k.startswith(("PREFIXWATCH_", "OTEL_"))}
    return outside | {
        f"PREFIXWATCH_{name.upper()}": str(value)
        for name, value in settings.items()
        if value is not None
    }


def run(*arguments, env):
    command = [sys.executable, "-m", "prefixwatch", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)


class Service:
    """`collect`, `process` or `serve`. It keeps its address when it is started again."""

    def __init__(self, log, env, *arguments):
        self.log, self._env, self._arguments = log, env, arguments
        self._address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [sys.executable, "-m", "prefixwatch", *self._arguments, "--listen", self._address]
        with self.log.open("a") as output:
            self._log_start = output.tell()
            self.process = subprocess.Popen(command, env=self._env, stderr=output)
        return self

    def ready(self):
        def listening():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(b"Listening on", self.log.read_bytes()[self._log_start :])

        eventually(listening, 120)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.log.read_text()


@contextmanager
def services(folder, env, *commands):
    """Starts them together, and gives them once all listen."""
    with ExitStack() as stack:
        started = [
            stack.enter_context(Service(folder / f"{number}.log", env, *command.split()))
            for number, command in enumerate(commands)
        ]
        yield [service.ready() for service in started]


def carries_spans(kafka, storage, simulator):
    with run_server(storage, kafka=kafka) as server:
        assert post(server.url, otlp(edited_system(simulator))).status == 200
        return eventually(lambda: get(f"{server.url}/api/mismatches").json()["mismatches"], 90)


def produce(kafka, *values, partition=None, **options):
    """As another producer would."""
    with closing(kafka.producer(**options)) as producer:
        for value in values:
            producer.send(kafka.topic, value, key=b"key", partition=partition).get(30)


def records_on(kafka):
    with closing(kafka.consumer(None)) as consumer:
        partitions = _partitions(consumer, kafka)
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        count, records = sum(consumer.end_offsets(partitions).values()), []
        while len(records) < count:
            records += [record for some in consumer.poll(1000).values() for record in some]
        return records


def uncommitted(kafka):
    """How many records the group has yet to commit."""
    with closing(kafka.consumer(kafka.group)) as consumer:
        ends = consumer.end_offsets(_partitions(consumer, kafka))
        return sum(end - (consumer.committed(partition) or 0) for partition, end in ends.items())


def _partitions(consumer, kafka):
    return [TopicPartition(kafka.topic, n) for n in consumer.partitions_for_topic(kafka.topic)]
