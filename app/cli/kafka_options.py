"""The options of every command that talks to Kafka."""

import functools
import os
from typing import Any

import click

from prefixwatch.cli.options import Function, setting
from prefixwatch.core.errors import SetupError
from prefixwatch.core.kafka import Kafka
from prefixwatch.core.kafka_defaults import DEFAULT_GROUP, DEFAULT_TOPIC, MECHANISMS

_FILE = click.Path(exists=True, dir_okay=False)


def kafka_options(command: Function) -> Function:
    """Passes `kafka: Kafka | None`."""

    @setting("--kafka", "kafka_brokers", metavar="HOST:PORT,...", help="Kafka's brokers.")
    @setting("--kafka-topic", default=DEFAULT_TOPIC, show_default=True)
    @setting("--kafka-group", default=DEFAULT_GROUP, show_default=True)
    @setting("--kafka-dead-letter-topic", help="[default: the topic's name + -dead-letters]")
    @setting("--kafka-user", help="For SASL. Its password is PREFIXWATCH_KAFKA_PASSWORD.")
    @setting(
        "--kafka-mechanism",
        type=click.Choice(MECHANISMS),
        default=MECHANISMS[0],
        show_default=True,
    )
    @click.option(
        "--kafka-tls/--no-kafka-tls",
        default=None,
        envvar="PREFIXWATCH_KAFKA_TLS",
        show_envvar=True,
        help="[default: on with a user, a CA or a certificate]",
    )
    @setting("--kafka-ca", type=_FILE, help="Trust these PEM certificates, not the system's.")
    @setting("--kafka-cert", type=_FILE, help="Client certificate, for mutual TLS.")
    @setting("--kafka-key", type=_FILE, help="Its key, unless the certificate's file has it.")
    @functools.wraps(command)
    def wrapper(**given: Any) -> Any:
        names = [name for name in given if name.startswith("kafka_")]
        values = {name.removeprefix("kafka_"): given.pop(name) for name in names}
        password = os.environ.get("PREFIXWATCH_KAFKA_PASSWORD") or None
        kafka = Kafka(**values, password=password) if values["brokers"] else None
        return command(kafka=kafka, **given)

    return wrapper


def required(kafka: Kafka | None) -> Kafka:
    if not kafka:
        raise SetupError("Name Kafka's brokers with --kafka HOST:PORT, or PREFIXWATCH_KAFKA.")
    return kafka
