import click
import msgspec

from prefixwatch.cli.options import filter_option, source_options
from prefixwatch.processors.queries.problem_model import ProblemDetail
from prefixwatch.sources.source import Source
from prefixwatch.text.problems import id_in, resolution_text


@click.command("resolve")
@click.argument("problem")
@filter_option("--in", "VERSION", "The deploy that has the fix. It need not have begun yet.")
@click.option("--undo", is_flag=True, help="Open the problem again.")
@source_options
def command(problem: str, undo: bool, source: Source, **options: str | None) -> None:
    """Close a problem, and its alert in PagerDuty.

    With --in, older deploys and the conversations that they broke do not reopen it. Without it,
    any new failure of a deploy's own does. Exits 1 if it has regressed already.
    """
    if undo and options["in"]:
        raise click.UsageError("Give either --in or --undo.")
    path = "/api/problems/{problem}/" + ("reopen" if undo else "resolve")
    answer = source.put(path, {"problem": id_in(problem), "version": options["in"]})
    after = msgspec.convert(answer, ProblemDetail)
    click.echo(resolution_text(after))
    if not undo and after.state != "resolved":
        raise click.exceptions.Exit(1)
