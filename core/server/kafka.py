"""How to reach Kafka, and the topic that carries spans."""

import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import ConfigResource
from kafka.errors import (
    AuthorizationError,
    InvalidReplicationFactorError,
    KafkaConfigurationError,
    KafkaError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    UnsupportedSaslMechanismError,
)

from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.kafka_clients import REFUSALS, open_client
from prefixwatch.core.server.kafka_defaults import (
    DEFAULT_GROUP,
    DEFAULT_TOPIC,
    MECHANISMS,
    MSK_IAM,
    OAUTH,
)
from prefixwatch.core.server.kafka_logins import (
    ClientCredentials,
    NoCredentials,
    TokenFile,
    require_aws_credentials,
)
from prefixwatch.core.server.kafka_tuning import pairs, parse_settings
from prefixwatch.core.server.listen import Address, is_loopback

PARTITIONS = 12
DEFAULT_RECORD_BYTES = 1_000_000
"""Assumed where the topic's own limit may not be read."""
CONNECT_SECONDS = 10
REQUEST_SECONDS = 7
"""With a second to spare, a send ends within the 10 s that OTLP senders wait for an answer."""
SESSION_SECONDS = 10
"""How long the partitions of a killed processor wait for another."""


@dataclass(frozen=True)
class Kafka:
    """Each field is the option of that name, after `--kafka-`."""

    brokers: str
    topic: str = DEFAULT_TOPIC
    group: str = DEFAULT_GROUP
    dead_letter_topic: str | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    mechanism: str = MECHANISMS[0]
    oauth_url: str | None = None
    oauth_scope: str | None = None
    oauth_extensions: tuple[str, ...] = ()
    token_file: str | None = None
    tls: bool | None = None
    """Unless it says, TLS is on with any credential, so that none travels in the clear."""
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    settings: tuple[str, ...] = field(default=(), repr=False)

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
        self._check_login()
        parse_settings(self.settings)

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.topic}-dead-letters"

    @cached_property
    def tuning(self) -> dict[str, Any]:
        """The user's client settings, under kafka-python's names."""
        return parse_settings(self.settings)

    @property
    def delivery_seconds(self) -> float:
        """The longest that a send takes to succeed or fail."""
        request_ms = self.tuning.get("request_timeout_ms", REQUEST_SECONDS * 1000)
        default_ms = request_ms + self.tuning.get("linger_ms", 0) + 1000
        return float(self.tuning.get("delivery_timeout_ms", default_ms)) / 1000

    def admin(self) -> Any:
        return self._open(KafkaAdminClient, {}, {})

    def consumer(self, group: str | None, **options: Any) -> Any:
        """It commits only when told to, and a new group starts at the oldest record."""
        defaults = {
            "group_id": group,
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "allow_auto_create_topics": False,
            # A request for offsets waits behind the fetch on its connection.
            "fetch_max_wait_ms": 200,
            "session_timeout_ms": SESSION_SECONDS * 1000,
            "heartbeat_interval_ms": 1000,
            "metadata_max_age_ms": 30_000,
            "metrics_enabled": False,
        }
        return self._open(KafkaConsumer, defaults, options)

    def producer(self, **options: Any) -> Any:
        """A send ends within `delivery_seconds`, and succeeds once every in-sync replica has it."""
        delivery_ms = round(self.delivery_seconds * 1000)
        defaults = {
            "acks": -1,
            # Order and repeats change no result, so idempotence would only add ways to fail.
            "enable_idempotence": False,
            "allow_auto_create_topics": False,
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            "delivery_timeout_ms": delivery_ms,
            "max_block_ms": delivery_ms,
            "metrics_enabled": False,
        }
        return self._open(KafkaProducer, defaults, options)

    def prepare_topic(self, topic: str, partitions: int = PARTITIONS) -> int:
        """Creates it if it is missing. Returns the most bytes that it takes in one batch."""
        with closing(self.admin()) as admin:
            [found] = admin.describe_topics([topic])
            if found["error_code"] == TopicAuthorizationFailedError.errno:
                raise TopicAuthorizationFailedError(topic)
            if found["error_code"] == UnknownTopicOrPartitionError.errno:
                _create_topic(admin, topic, partitions)
            name = "max.message.bytes"
            with suppress(AuthorizationError, UnknownTopicOrPartitionError, KeyError):
                wanted = ConfigResource("TOPIC", topic, {name: None})
                configs = admin.describe_configs([wanted], config_filter="all")
                return int(configs["topic"][topic][name]["value"])
        return DEFAULT_RECORD_BYTES

    def explain(self, error: Exception) -> str:
        if isinstance(error, NoCredentials):
            return str(error.args[0])
        if isinstance(error, UnsupportedSaslMechanismError):
            return f"Kafka does not take logins with {self.mechanism}. Check --kafka-mechanism."
        if isinstance(error, REFUSALS):
            who = f" of {self.user!r}" if self.user else ""
            check = {
                OAUTH: "the token's issuer, audience and scope, and any --kafka-oauth-extension",
                MSK_IAM: "AWS_DEFAULT_REGION, and that the role may use kafka-cluster:Connect",
            }.get(self.mechanism, "--kafka-user, PREFIXWATCH_KAFKA_PASSWORD and --kafka-mechanism")
            return f"Kafka refused the login{who} with {self.mechanism}. Check {check}."
        if isinstance(error, AuthorizationError):
            return f"Kafka denies access ({error}). docs/fleet.md lists the ACLs that are needed."
        if isinstance(error, KafkaConfigurationError):
            return f"Kafka's client refuses its settings ({error}). Check --kafka-setting."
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

    def _check_login(self) -> None:
        if bool(self.user) != bool(self.password):
            raise SetupError("Set both --kafka-user and PREFIXWATCH_KAFKA_PASSWORD, or neither.")
        if self.mechanism == MSK_IAM and (self.user or self.tls is False):
            raise SetupError(f"{MSK_IAM} needs TLS, and takes AWS credentials, not --kafka-user.")
        if self.mechanism != OAUTH:
            if self.oauth_url or self.oauth_scope or self.oauth_extensions or self.token_file:
                raise SetupError(f"OAuth's options need --kafka-mechanism {OAUTH}.")
            return
        if bool(self.oauth_url) != bool(self.user) or bool(self.user) == bool(self.token_file):
            raise SetupError(
                f"{OAUTH} needs either --kafka-token-file, or --kafka-oauth-url with the client's "
                "id as --kafka-user and its secret as PREFIXWATCH_KAFKA_PASSWORD."
            )
        if self.oauth_url and not _is_private(self.oauth_url):
            raise SetupError("--kafka-oauth-url gets the client's secret, so it must be https://.")
        pairs(self.oauth_extensions, "--kafka-oauth-extension")

    def _open(self, kind: Any, defaults: dict[str, Any], options: dict[str, Any]) -> Any:
        """The user's settings replace our defaults, and the caller's options replace both."""
        known = {name: value for name, value in self.tuning.items() if name in kind.DEFAULT_CONFIG}
        return open_client(kind, **self._connection() | defaults | known | options)

    def _connection(self) -> dict[str, Any]:
        """What kafka-python's producer, consumer and admin client all take."""
        sasl = bool(self.user) or self.mechanism in (OAUTH, MSK_IAM)
        tls = bool(sasl or self.ca or self.cert) if self.tls is None else self.tls
        if self.mechanism == MSK_IAM:
            require_aws_credentials()
        return {
            "bootstrap_servers": [broker.strip() for broker in self.brokers.split(",")],
            "client_id": "prefixwatch",
            "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
            "reconnect_backoff_max_ms": 1000,
            "security_protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT"),
            "ssl_context": self._tls_context() if tls else None,
            "sasl_mechanism": self.mechanism if sasl else None,
            "sasl_plain_username": self.user,
            "sasl_plain_password": self.password,
            "sasl_oauth_token_provider": self._tokens,
        }

    @cached_property
    def _tokens(self) -> TokenFile | ClientCredentials | None:
        """One for all clients, so that they share a token."""
        extensions = pairs(self.oauth_extensions, "--kafka-oauth-extension")
        if self.oauth_url and self.user and self.password:
            login = self.user, self.password
            return ClientCredentials(self.oauth_url, *login, self.oauth_scope, extensions)
        return TokenFile(self.token_file, extensions) if self.token_file else None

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


def _create_topic(admin: Any, topic: str, partitions: int) -> None:
    """With as many replicas as the cluster allows, up to three.

    Counting the brokers first would need `describe_cluster`, which fails on Kafka 3.6.
    """
    for replicas in (3, 2, 1):
        layout = {
            "num_partitions": partitions,
            "replication_factor": replicas,
            "configs": {"min.insync.replicas": str(max(1, replicas - 1))},
        }
        try:
            with suppress(TopicAlreadyExistsError):
                admin.create_topics({topic: layout}, wait_for_metadata=True)
            return
        except InvalidReplicationFactorError:
            if replicas == 1:
                raise


def _is_private(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
