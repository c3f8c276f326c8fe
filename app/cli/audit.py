from collections.abc import Collection, Iterator
from pathlib import Path

import click
import msgspec

from prefixwatch.auditing.audit import Audit
from prefixwatch.auditing.text_report import text_report
from prefixwatch.collector.call import Call
from prefixwatch.collector.captures.jsonl import Problem, Source, read_captures
from prefixwatch.finding_text import printable


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.pass_context
def command(ctx: click.Context, files: tuple[Path, ...], as_json: bool) -> None:
    """Find mismatches and cache misses in capture files, with no server.

    Exits with 0 when clean, 1 on a prefix_binding_mismatch and 2 on bad input.
    """
    problems: set[Problem] = set()

    def calls() -> Iterator[tuple[Source, Call]]:
        for entry in (entry for file in files for entry in read_captures(file)):
            if isinstance(entry, Problem):
                problems.add(entry)
            else:
                yield entry

    def reread(sources: Collection[Source]) -> dict[Source, Call]:
        return {source: call for source, call in calls() if source in sources} if sources else {}

    audit = Audit.of(calls())
    click.echo(msgspec.json.encode(audit.as_json()) if as_json else text_report(audit, reread))
    for (file, line), message in sorted(problems):
        click.echo(printable(f"Error: {file}:{line}: {message}"), err=True)
    if not audit.claude_calls:
        click.echo("Error: no Claude request was found.", err=True)
    ctx.exit(2 if problems or not audit.claude_calls else int(audit.failed))
