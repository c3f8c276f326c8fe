"""How to reach Kafka, and the topic that carries spans."""

import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import ConfigResource
from kafka.errors import (
    AuthorizationError,
    KafkaError,
    SaslAuthenticationFailedError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    UnsupportedSaslMechanismError,
)

from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.kafka_clients import open_client
from prefixwatch.core.server.kafka_defaults import DEFAULT_GROUP, DEFAULT_TOPIC, MECHANISMS
from prefixwatch.core.server.listen import Address

PARTITIONS = 12
DEFAULT_RECORD_BYTES = 1_000_000
"""Assumed where the topic's own limit may not be read."""
CONNECT_SECONDS = 10
DELIVERY_SECONDS = 8
"""Less than the 10 s that OTLP senders wait for an answer."""


@dataclass(frozen=True)
class Kafka:
    brokers: str
    topic: str = DEFAULT_TOPIC
    group: str = DEFAULT_GROUP
    dead_letter_topic: str | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    mechanism: str = MECHANISMS[0]
    tls: bool | None = None
    """Unless it says, TLS is on with any credential, so that none travels in the clear."""
    ca: str | None = None
    cert: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if re.search("[@/]", self.brokers):
            raise SetupError(
                "--kafka takes HOST:PORT,HOST:PORT with no scheme or login. "
                "Use --kafka-tls, --kafka-user and PREFIXWATCH_KAFKA_PASSWORD for those."
            )
        for broker in self.brokers.split(","):
            Address.parse(broker.strip())
        for topic in (self.topic, self.dead_letters):
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
                raise SetupError(f"The topic {topic!r} may have only letters, digits and . _ -")
        if self.topic == self.dead_letters:
            raise SetupError("Dead letters need a topic of their own.")
        if bool(self.user) != bool(self.password):
            raise SetupError("Set both --kafka-user and PREFIXWATCH_KAFKA_PASSWORD, or neither.")

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.topic}-dead-letters"

    def admin(self) -> Any:
        return open_client(KafkaAdminClient, **self._options())

    def consumer(self, group: str | None, **options: Any) -> Any:
        """It commits only when told to, and a new group starts at the oldest record."""
        return open_client(
            KafkaConsumer,
            **self._options(),
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            # A request for offsets waits behind the fetch on its connection.
            fetch_max_wait_ms=200,
            metrics_enabled=False,
            **options,
        )

    def producer(self, **options: Any) -> Any:
        """A send ends within DELIVERY_SECONDS, and succeeds once every in-sync replica has it."""
        return open_client(
            KafkaProducer,
            **self._options(),
            acks=-1,
            # Order and repeats change no result, so idempotence would only add ways to fail.
            enable_idempotence=False,
            allow_auto_create_topics=False,
            delivery_timeout_ms=DELIVERY_SECONDS * 1000,
            request_timeout_ms=DELIVERY_SECONDS * 1000 - 1000,
            max_block_ms=DELIVERY_SECONDS * 1000,
            metrics_enabled=False,
            **options,
        )

    def prepare_topic(self, topic: str, partitions: int = PARTITIONS) -> int:
        """Creates it if it is missing. Returns the most bytes that it takes in one batch."""
        with closing(self.admin()) as admin:
            [found] = admin.describe_topics([topic])
            if found["error_code"] == TopicAuthorizationFailedError.errno:
                raise TopicAuthorizationFailedError(topic)
            if found["error_code"] == UnknownTopicOrPartitionError.errno:
                replicas = min(3, len(admin.describe_cluster()["brokers"]))
                layout = {
                    "num_partitions": partitions,
                    "replication_factor": replicas,
                    "configs": {"min.insync.replicas": str(max(1, replicas - 1))},
                }
                with suppress(TopicAlreadyExistsError):
                    admin.create_topics({topic: layout}, wait_for_metadata=True)
            name = "max.message.bytes"
            with suppress(AuthorizationError, UnknownTopicOrPartitionError, KeyError):
                wanted = ConfigResource("TOPIC", topic, {name: None})
                configs = admin.describe_configs([wanted], config_filter="all")
                return int(configs["topic"][topic][name]["value"])
        return DEFAULT_RECORD_BYTES

    def explain(self, error: Exception) -> str:
        if isinstance(error, (SaslAuthenticationFailedError, UnsupportedSaslMechanismError)):
            return (
                f"Kafka refused the login of {self.user!r} with {self.mechanism}. "
                "Check --kafka-user, PREFIXWATCH_KAFKA_PASSWORD and --kafka-mechanism."
            )
        if isinstance(error, AuthorizationError):
            return f"Kafka denies access ({error}). docs/fleet.md lists the ACLs that are needed."
        return (
            f"Cannot use Kafka at {self.brokers}: {error}. Check the address, "
            "the broker's advertised listeners, and whether it expects --kafka-tls or --kafka-user."
        )

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaError as error:
            raise SetupError(self.explain(error)) from error

    def _options(self) -> dict[str, Any]:
        """What kafka-python's producer, consumer and admin client all take."""
        tls = bool(self.user or self.ca or self.cert) if self.tls is None else self.tls
        return {
            "bootstrap_servers": [broker.strip() for broker in self.brokers.split(",")],
            "client_id": "prefixwatch",
            "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
            "reconnect_backoff_max_ms": 1000,
            "security_protocol": ("SASL_" if self.user else "") + ("SSL" if tls else "PLAINTEXT"),
            "ssl_context": self._tls_context() if tls else None,
            "sasl_mechanism": self.mechanism if self.user else None,
            "sasl_plain_username": self.user,
            "sasl_plain_password": self.password,
        }

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            raise SetupError(
                f"--kafka-ca, --kafka-cert and --kafka-key take unencrypted PEM files: {error}"
            ) from error
        return context
