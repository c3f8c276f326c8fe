import atexit
import gc
import json

import click

from prefixwatch.auditing.annotations import annotations
from prefixwatch.auditing.audit import KEY, Audit
from prefixwatch.cli.reading import files_argument, input_problems, progress, report_input
from prefixwatch.collector.captures.files import CaptureFiles
from prefixwatch.core.errors import SetupError


@click.command()
@files_argument
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--github", is_flag=True, help="Also write GitHub Actions annotations.")
@click.pass_context
def command(ctx: click.Context, files: tuple[str, ...], as_json: bool, github: bool) -> None:
    """Find mismatches and cache misses in capture files, with no server.

    FILES are JSON Lines, JSON, HAR or VCR cassettes, gzipped or not; folders of them; or - for
    standard input. Exits with 0 when clean, 1 on a prefix_binding_mismatch and 2 on bad input.
    """
    # Nearly all that an audit makes lives until it ends, so the collector would only rescan it.
    if gc.isenabled():
        gc.disable()
        ctx.call_on_close(_collect_again)
        atexit.register(gc.freeze)  # or Python would scan it all once more on its way out
    inputs = ctx.with_resource(CaptureFiles(files))
    try:
        with progress() as show:
            audit = Audit.of(inputs.calls(show, KEY))
        problems = input_problems(inputs, audit.captured)
        if as_json:
            errors = [source._asdict() | {"message": message} for source, message in problems]
            skipped = inputs.skipped + audit.captured.skipped
            click.echo(json.dumps(audit.as_json() | {"skipped": skipped, "errors": errors}))
        elif audit.captured.exchanges or not problems:
            from prefixwatch.auditing.text_report import text_report  # slow to import

            click.echo(text_report(audit, inputs.reread))
    except SetupError as error:
        if as_json:
            errors = [{"file": "", "line": 0, "message": str(error)}]
            click.echo(json.dumps(Audit.of([]).as_json() | {"skipped": 0, "errors": errors}))
        raise
    # The runner reads both streams, and this one leaves JSON alone.
    for line in annotations(audit, problems) if github else ():
        click.echo(line, err=as_json)
    report_input(inputs, audit.captured)
    ctx.exit(2 if problems else int(audit.failed))


def _collect_again() -> None:
    # These two make every object count as old. Otherwise all of them would be scanned at once.
    gc.freeze()
    gc.unfreeze()
    gc.enable()
