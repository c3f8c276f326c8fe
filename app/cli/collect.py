import logging

import click

from prefixwatch.cli.kafka_options import kafka_options, required
from prefixwatch.cli.options import setting, token
from prefixwatch.collecting import run_collector
from prefixwatch.core.kafka import Kafka
from prefixwatch.core.service import log_to_stderr, stop_signal

log = logging.getLogger(__name__)


@click.command("collect")
@setting("--listen", metavar="HOST:PORT", default="127.0.0.1:4318", show_default=True)
@kafka_options
def command(listen: str, kafka: Kafka | None) -> None:
    """Receive spans over OTLP/HTTP and put them on Kafka. Run as many copies as you need.

    To listen on anything but loopback, set PREFIXWATCH_TOKEN.
    """
    kafka = required(kafka)
    log_to_stderr()
    with run_collector(kafka, listen, token()) as url:
        wait_for_stop = stop_signal()
        log.info("Listening on %s, producing to %s", url, kafka.topic)
        wait_for_stop()
        log.info("Finishing what was accepted")
