"""The options of every command that talks to Kafka."""

import functools
import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from prefixwatch.cli.options import Function, setting
from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.kafka_defaults import DEFAULT_GROUP, DEFAULT_TOPIC, MECHANISMS

if TYPE_CHECKING:
    from prefixwatch.core.server.kafka import Kafka

_FILE = click.Path(exists=True, dir_okay=False)


def _named(name: str, default: str | None) -> Callable[[Function], Function]:
    return setting(name, metavar="NAME", default=default, show_default=True)


def _pairs(name: str) -> Callable[[Function], Function]:
    """A repeatable option. Its variable is named in the plural, and has spaces between values."""
    plural = name.removeprefix("--").replace("-", "_") + "s"
    return setting(name, plural, variable=plural.upper(), metavar="NAME=VALUE", multiple=True)


def kafka_options(command: Function) -> Function:
    """Passes `kafka: Kafka | None`."""

    @setting("--kafka", "kafka_brokers", metavar="HOST:PORT,...")
    @_named("--kafka-topic", DEFAULT_TOPIC)
    @_named("--kafka-group", DEFAULT_GROUP)
    @_named("--kafka-dead-letter-topic", None)
    @_named("--kafka-user", None)
    @setting(
        "--kafka-mechanism",
        type=click.Choice(MECHANISMS),
        default=MECHANISMS[0],
        show_default=True,
    )
    @setting("--kafka-oauth-url", metavar="URL")
    @setting("--kafka-oauth-scope", metavar="SCOPE")
    @_pairs("--kafka-oauth-extension")
    @setting("--kafka-token-file", type=_FILE)
    @setting("--kafka-tls/--no-kafka-tls", variable="KAFKA_TLS", default=None)
    @setting("--kafka-ca", type=_FILE)
    @setting("--kafka-cert", type=_FILE)
    @setting("--kafka-key", type=_FILE)
    @_pairs("--kafka-setting")
    @functools.wraps(command)
    def wrapper(**given: Any) -> Any:
        names = [name for name in given if name.startswith("kafka_")]
        values = {name.removeprefix("kafka_"): given.pop(name) for name in names}
        if not values["brokers"]:
            return command(kafka=None, **given)
        from prefixwatch.core.server.kafka import Kafka  # slow, and `--help` does without it

        # The client logs every retry. What fails is reported once, with what to do about it.
        logging.getLogger("kafka").propagate = False
        password = os.environ.get("PREFIXWATCH_KAFKA_PASSWORD") or None
        return command(kafka=Kafka(**values, password=password), **given)

    return wrapper


def required(kafka: "Kafka | None") -> "Kafka":
    if not kafka:
        raise SetupError("Name Kafka's brokers with --kafka HOST:PORT, or PREFIXWATCH_KAFKA.")
    return kafka
