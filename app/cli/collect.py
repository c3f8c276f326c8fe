from typing import TYPE_CHECKING

import click

from prefixwatch.cli.kafka_options import kafka_options, required
from prefixwatch.cli.options import admin_token, token
from prefixwatch.cli.running import listen_option, wait_until_stopped
from prefixwatch.core.log import log_to_stderr

if TYPE_CHECKING:
    from prefixwatch.core.server.kafka import Kafka


@click.command("collect")
@listen_option(4318)
@kafka_options
def command(address: str, kafka: "Kafka | None") -> None:
    """Receive spans over OTLP/HTTP and put them on Kafka. Run as many copies as you need."""
    from prefixwatch.serving.collecting import run_collector

    kafka = required(kafka)
    log_to_stderr()
    with run_collector(kafka, address, token(), admin_token()) as url:
        wait_until_stopped(url, f"producing to {kafka.topic}")
