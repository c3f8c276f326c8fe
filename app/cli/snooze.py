from datetime import UTC, datetime

import click

from prefixwatch.cli.options import source_options, time_value
from prefixwatch.sources.source import Source
from prefixwatch.text.findings import printable
from prefixwatch.text.problems import id_in, is_problem_id


def _future(text: str) -> str:
    """The server takes a time that has passed as the end of a snooze."""
    if time_value(text, ahead=True) <= datetime.now(UTC):
        raise click.BadParameter(f"{text} has already begun in UTC.")
    return text


@click.command("snooze")
@click.argument("targets", nargs=-1, metavar="[PROBLEM | INCIDENT | LABEL=VALUE...]")
@click.option(
    "--until", type=_future, metavar="TIME", help="A date in UTC, or a time ahead such as 2h or 7d."
)
@click.option("--end", is_flag=True, help="End the snooze now.")
@source_options
def command(targets: tuple[str, ...], until: str | None, end: bool, source: Source) -> None:
    """Keep quiet about a problem until a date or until it gets worse, or about alerts by label.

    Failures are still stored and counted. With no arguments, it lists the snoozes.

    \b
      prefixwatch snooze p3f9a1c --until 2027-02-01
      prefixwatch snooze alertname=CacheWaste service=batch --until 7d
    """
    if not (targets or until or end):
        answer = source.get("/api/snoozes")
    elif bool(until) == end:
        raise click.UsageError("Give either --until or --end.")
    else:
        labels = dict(map(_label, targets))
        if len(labels) < len(targets):
            raise click.UsageError("Name one problem or incident at most, and each label once.")
        answer = source.put("/api/snoozes", labels | {"until": until or "0s"})
    for snooze in answer["snoozes"]:
        shown = " ".join(f"{name}={value}" for name, value in snooze["labels"].items())
        click.echo(printable(f"Until {snooze['until'][:16].replace('T', ' ')} UTC: {shown}"))
    if not answer["snoozes"]:
        click.echo("Nothing is snoozed.")


def _label(target: str) -> tuple[str, str]:
    name, is_label, value = target.partition("=")
    if is_label and "/" not in name:
        return name, value
    return "problem" if is_problem_id(found := id_in(target)) else "group_of", found
