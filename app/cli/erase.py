from typing import Literal

import click

from prefixwatch.cli.options import filter_option, source_options
from prefixwatch.sources.maintenance import erase
from prefixwatch.sources.source import Source


@click.command("erase")
@filter_option("--tenant", "NAME", "The tenant to erase.")
@filter_option("--conversation", "ID", "The conversation to erase, by the id that reports show.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@source_options
@click.pass_context
def command(
    ctx: click.Context, tenant: str | None, conversation: str | None, yes: bool, source: Source
) -> None:
    """Delete for good all that is stored of one tenant or conversation.

    Its requests also leave the totals. Backups, and spans still in Kafka, are not touched. Exits
    with 1 if nothing of that name is stored.
    """
    if bool(tenant) == bool(conversation):
        raise click.UsageError("Give either --tenant or --conversation, with a name.")
    kind: Literal["tenant", "conversation"] = "tenant" if tenant else "conversation"
    name, where = tenant or conversation or "", source.name()
    if not yes:
        click.confirm(f"Erase the {kind} {name!r} from {where} for good?", abort=True, err=True)
    if not (requests := erase(source, kind, name)):
        click.echo(f"No request of the {kind} {name!r} is stored in {where}.")
        ctx.exit(1)
    click.echo(f"Erased the {kind} {name!r} from {where}: {requests:,} requests.")
