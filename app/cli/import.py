import click

from prefixwatch.cli.options import source_options
from prefixwatch.cli.reading import files_argument, input_problems, progress, report_input
from prefixwatch.collector.captures.exchanges import Captured
from prefixwatch.collector.captures.files import CaptureFiles
from prefixwatch.collector.export.keys import shared_key
from prefixwatch.core.counts import counted
from prefixwatch.sources.importing import load
from prefixwatch.sources.source import Source


@click.command("import")
@files_argument
@click.option(
    "--service", default="imported", show_default=True, help="For captures that name none."
)
@click.option("--version", default="", help="The deploy, for captures that name none.")
@click.option("--environment", default="", help="Such as production, for captures that name none.")
@source_options
@click.pass_context
def command(ctx: click.Context, /, files: tuple[str, ...], source: Source, **defaults: str) -> None:
    """Load capture files into the pipeline, as fingerprints. A request counts once.

    FILES are as for `audit`. Set PREFIXWATCH_KEY as for the hook, so that imported and live
    requests can be compared. Exits with 2 on bad input, after loading the rest.
    """
    key = shared_key()
    with CaptureFiles(files) as inputs, progress() as show:
        captured = Captured(inputs.calls(show, key), key)
    report_input(inputs, captured)
    if captured.exchanges:
        where = load(captured.exchanges, source, defaults)
        requests = len({x.key for x in captured.exchanges if x.operation == "generate"})
        click.echo(f"Imported {counted(requests, 'request')} into {where}.")
        if captured.unanswered:
            click.echo(
                f"{captured.unanswered:,} of them have no response, so their cost is not known."
            )
    ctx.exit(2 if input_problems(inputs, captured) else 0)
