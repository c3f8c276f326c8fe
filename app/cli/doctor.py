from typing import Any

import click

from prefixwatch.cli.alert_options import alert_options
from prefixwatch.cli.kafka_options import kafka_options
from prefixwatch.cli.options import setting, source_options
from prefixwatch.text.findings import one_line

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}


@click.command("doctor")
@click.option(
    "--wait",
    type=click.FloatRange(0),
    metavar="SECONDS",
    default=20,
    show_default=True,
    help="How long the test span may take to reach the database.",
)
@click.option("--test-alert", is_flag=True, help="Send one to each contact. It may page someone.")
@setting("--grafana-url", metavar="URL")
@source_options
@kafka_options
@alert_options
def command(**settings: Any) -> None:
    """Follow a test span from this environment to the database, and say what to fix.

    Run it with the application's environment. It exits with 1 if a link is broken.
    """
    from prefixwatch.doctor.checks import run_checks

    broken = False
    for check in run_checks(**settings):
        verdict = click.style(f"{check.verdict:6}", fg=_COLOURS[check.verdict])
        click.echo(f"{verdict}{check.link:11}{one_line(check.found)}")
        if check.fix:
            click.echo(f"{'':17}{check.fix}")
        broken |= check.verdict == "fail"
    click.get_current_context().exit(int(broken))
