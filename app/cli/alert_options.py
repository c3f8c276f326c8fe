"""Options of the commands that notify, or that set Grafana up to."""

import functools
from typing import Any

import click

from prefixwatch.alerts.settings import PAGERDUTY_URL, WASTE_PER_HOUR, Alerting
from prefixwatch.cli.options import Function, only_one, setting
from prefixwatch.core import settings


def contact_options(command: Function) -> Function:
    """Passes `alerting: Alerting`."""

    @setting("--webhook", metavar="URL", multiple=True, callback=only_one)
    @setting("--slack", metavar="URL", multiple=True, callback=only_one)
    @setting(
        "--pagerduty-url",
        metavar="URL",
        default=PAGERDUTY_URL,
    )
    @setting(
        "--waste-per-hour",
        type=click.FloatRange(0, 10**9),
        metavar="USD",
        default=WASTE_PER_HOUR,
        show_default=True,
    )
    @functools.wraps(command)
    def wrapper(**options: Any) -> Any:
        names = ("webhook", "slack", "pagerduty_url", "waste_per_hour", "public_url")
        given = {name: options.pop(name, None) for name in names}
        key = settings.read("PAGERDUTY_KEY")
        return command(alerting=Alerting(pagerduty_key=key, **given), **options)

    return wrapper


def alert_options(command: Function) -> Function:
    """The same, for a command that runs the notifier."""
    public_url = setting("--public-url", metavar="URL")
    return public_url(contact_options(command))
