import click

from prefixwatch.cli.options import database_option, retention_option
from prefixwatch.processors.store.database import DEFAULT_DATABASE
from prefixwatch.processors.store.schema import schema_sql


@click.command("schema")
@database_option
@retention_option
@click.option("--cluster", metavar="NAME", help="Replicate the tables to every server of it.")
def command(database: str | None, retention_days: int | None, cluster: str | None) -> None:
    """Print the ClickHouse DDL, to apply it yourself. It is safe to apply twice."""
    click.echo(schema_sql(database or DEFAULT_DATABASE, retention_days, cluster), nl=False)
