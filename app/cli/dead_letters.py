import json

import click

from prefixwatch.cli.kafka_options import kafka_options, required
from prefixwatch.core.server.kafka import Kafka
from prefixwatch.processors.kafka.dead_letters import replay, waiting


@click.group("dead-letters")
def command() -> None:
    """Kafka records that `process` could not read."""


@command.command("list")
@kafka_options
def list_command(kafka: Kafka | None) -> None:
    """Print those that have not been replayed, as JSON Lines."""
    kafka, count = required(kafka), 0
    with kafka.naming_errors():
        for letter in waiting(kafka):
            count += 1
            time = letter.time.isoformat(timespec="seconds")
            record = {"origin": letter.origin, "time": time, "bytes": len(letter.value)}
            click.echo(json.dumps(record | {"reason": letter.reason}))
    click.echo(f"{count:,} waiting in {kafka.dead_letters}.", err=True)


@command.command("replay")
@kafka_options
def replay_command(kafka: Kafka | None) -> None:
    """Put them back on the span topic. Use it after an upgrade that can read them."""
    kafka = required(kafka)
    with kafka.naming_errors():
        click.echo(f"Sent {replay(kafka):,} back to {kafka.topic}.")
