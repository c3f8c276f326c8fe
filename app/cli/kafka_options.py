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


def _named(name: str, default: str | None, help: str) -> Callable[[Function], Function]:
    return setting(name, metavar="NAME", default=default, show_default=True, help=help)


def _pairs(name: str, help: str) -> Callable[[Function], Function]:
    """A repeatable option. Its variable is named in the plural, and has spaces between values."""
    plural = name.removeprefix("--").replace("-", "_") + "s"
    variable: dict[str, Any] = {"envvar": f"PREFIXWATCH_{plural.upper()}", "show_envvar": True}
    return click.option(name, plural, metavar="NAME=VALUE", multiple=True, help=help, **variable)


def kafka_options(command: Function) -> Function:
    """Passes `kafka: Kafka | None`."""

    @setting("--kafka", "kafka_brokers", metavar="HOST:PORT,...", help="Kafka's brokers.")
    @_named("--kafka-topic", DEFAULT_TOPIC, "The topic that carries spans.")
    @_named("--kafka-group", DEFAULT_GROUP, "The consumer group that reads it.")
    @_named("--kafka-dead-letter-topic", None, "[default: the topic's name + -dead-letters]")
    @_named("--kafka-user", None, "For SASL. Its password is PREFIXWATCH_KAFKA_PASSWORD.")
    @setting(
        "--kafka-mechanism",
        type=click.Choice(MECHANISMS),
        default=MECHANISMS[0],
        show_default=True,
    )
    @setting("--kafka-oauth-url", metavar="URL", help="The token endpoint, for OAUTHBEARER.")
    @setting("--kafka-oauth-scope", metavar="SCOPE", help="The scope to ask it for.")
    @_pairs("--kafka-oauth-extension", "A SASL extension, such as logicalCluster=ID. Repeatable.")
    @setting("--kafka-token-file", type=_FILE, help="An OAuth token that something else renews.")
    @click.option(
        "--kafka-tls/--no-kafka-tls",
        default=None,
        envvar="PREFIXWATCH_KAFKA_TLS",
        show_envvar=True,
        help="[default: on with a login, a CA or a certificate]",
    )
    @setting("--kafka-ca", type=_FILE, help="Trust these PEM certificates, not the system's.")
    @setting("--kafka-cert", type=_FILE, help="Client certificate, for mutual TLS.")
    @setting("--kafka-key", type=_FILE, help="Its key, unless the certificate's file has it.")
    @_pairs("--kafka-setting", "A client setting, such as request.timeout.ms=30000. Repeatable.")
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
