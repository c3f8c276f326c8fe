from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from prefixwatch.cli.interpreter import tune_for_the_pipeline
from prefixwatch.cli.kafka_options import required
from prefixwatch.cli.options import time_value
from prefixwatch.cli.running import listen_option
from prefixwatch.cli.server_options import serve, server_options
from prefixwatch.core.errors import SetupError
from prefixwatch.core.log import log_to_stderr
from prefixwatch.sources.storage import Storage, naming_database_errors

if TYPE_CHECKING:
    from prefixwatch.core.server.kafka import Kafka


@click.command("process")
@listen_option(4320)
@click.option(
    "--reprocess",
    "since",
    type=time_value,
    metavar="SINCE",
    help="Work out findings again from the spans stored since then (7d, 2027-01-02), and exit.",
)
@click.option(
    "--migrate",
    is_flag=True,
    help="Bring the schema, retention and prices up to date, as a start does, and exit.",
)
@server_options
def command(
    since: datetime | None, migrate: bool, storage: Storage, kafka: "Kafka | None", **settings: Any
) -> None:
    """Read spans from Kafka into ClickHouse, and name the edit behind each mismatch.

    Run up to one copy for each partition. Each serves health, metrics, the API and the page.
    """
    if since or migrate:
        _catch_up(storage, since, settings["retention_days"])
        return
    kafka = required(kafka)
    if not (storage.clickhouse or storage.data):
        # Or each copy would quietly keep its share of the spans to itself.
        raise SetupError("Name the database with --clickhouse URL, or PREFIXWATCH_CLICKHOUSE.")
    doing = f"reading {kafka.topic} as group {kafka.group}"
    serve(doing, storage=storage, kafka=kafka, receive=False, **settings)


def _catch_up(storage: Storage, since: datetime | None, retention_days: int | None) -> None:
    from prefixwatch.processors.pipeline.reprocess import reprocess

    log_to_stderr()
    with storage.open_for_processing(retention_days) as database, naming_database_errors():
        tune_for_the_pipeline()
        if since:
            click.echo(f"Reprocessed {reprocess(database, since):,} spans.")
        else:
            click.echo(f"The database {database.name} in {storage.name} is up to date.")
