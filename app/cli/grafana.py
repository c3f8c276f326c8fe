import functools
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from prefixwatch.alerts.grafana.contact_points import VARIABLES
from prefixwatch.alerts.grafana.export import PROVISIONING, provisioning_files, write_files
from prefixwatch.alerts.grafana.push import TOKEN_VARIABLE, push
from prefixwatch.alerts.grafana.runbooks import runbooks_dashboard
from prefixwatch.alerts.grafana.setup import PASSWORD_VARIABLE, Setup
from prefixwatch.alerts.settings import Alerting
from prefixwatch.cli.alert_options import contact_options
from prefixwatch.cli.options import Function, database_option, setting
from prefixwatch.core.server.grafana import DATASOURCE_UID, RUNBOOKS
from prefixwatch.dashboards.grafana import dashboards
from prefixwatch.processors.store.database import DEFAULT_DATABASE, checked_name

LOCAL_CLICKHOUSE = "http://localhost:8123"


@click.group("grafana")
def command() -> None:
    """Set Grafana up with the datasource, dashboards, alert rules and contact points."""


def _setup_options(function: Function) -> Function:
    """Passes `setup: Setup` and `alerting: Alerting`."""

    @setting("--datasource-uid", metavar="UID", default=DATASOURCE_UID, show_default=True)
    @setting("--datasource-url", metavar="URL")
    @database_option
    @setting("--contact-point", metavar="NAME")
    @contact_options
    @functools.wraps(function)
    def wrapper(
        datasource_uid: str,
        datasource_url: str | None,
        database: str | None,
        contact_point: str | None,
        alerting: Alerting,
        **rest: Any,
    ) -> Any:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", datasource_uid):
            raise click.UsageError("A datasource's uid is up to 40 letters, digits, - and _.")
        name = checked_name(database or DEFAULT_DATABASE)
        setup = Setup(
            dashboards=dashboards(datasource_uid, name) | {RUNBOOKS: runbooks_dashboard()},
            database=name,
            datasource_uid=datasource_uid,
            datasource_url=datasource_url,
            contact_point=contact_point,
            pagerduty_url=alerting.pagerduty_url,
            waste_per_hour=alerting.waste_per_hour,
        )
        return function(setup=setup, alerting=alerting, **rest)

    return wrapper


@command.command("export")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--notify",
    type=click.Choice(list(VARIABLES)),
    multiple=True,
    help="Add a contact whose secret only Grafana's environment has. May be repeated.",
)
@click.option("--mount", default=PROVISIONING, show_default=True, help="Where Grafana finds DIR.")
@_setup_options
def export(
    folder: Path, notify: tuple[str, ...], mount: str, setup: Setup, alerting: Alerting
) -> None:
    """Write provisioning files: datasources/, dashboards/ and alerting/.

    They hold no secret, only the names of variables that Grafana's environment must have.
    """
    if setup.datasource_uid == DATASOURCE_UID and not setup.datasource_url:
        setup = replace(setup, datasource_url=LOCAL_CLICKHOUSE)
    contacts = {
        kind: variable
        for kind, variable in VARIABLES.items()
        if kind in (*notify, *alerting.contacts)
    }
    if alerting.slack and alerting.slack == os.environ.get(VARIABLES["webhook"]):
        # Slack's URL was given as a webhook, and Grafana may share this environment.
        contacts["slack"] = VARIABLES["webhook"]
    files = provisioning_files(setup, contacts, mount)
    write_files(folder, files)
    click.echo(f"Wrote {len(files)} files in {folder}.")
    needed = [PASSWORD_VARIABLE] * bool(setup.datasource_url) + [*contacts.values()]
    if needed:
        click.echo(f"Set these in Grafana's environment: {', '.join(needed)}.")
    if not (contacts or setup.contact_point):
        click.echo("Alerts will follow your notification policy. See --notify and --contact-point.")


@command.command("push")
@setting("--url", variable="GRAFANA_URL", required=True, metavar="URL")
@click.option("--dry-run", is_flag=True, help="List the changes, and make none.")
@_setup_options
def push_command(url: str, dry_run: bool, setup: Setup, alerting: Alerting) -> None:
    """Set Grafana up over its HTTP API. It is safe to repeat."""
    token, password = os.environ.get(TOKEN_VARIABLE, "").strip(), os.environ.get(PASSWORD_VARIABLE)
    for step in push(url, token, setup, alerting.contacts, password, dry_run):
        click.echo(f"{step.action:<10}{step.subject}")
    if dry_run:
        click.echo("Dry run: nothing was changed.")
