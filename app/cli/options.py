"""Options that several commands share."""

import functools
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from prefixwatch.core.settings import PREFIX, SETTINGS
from prefixwatch.core.times import parse_time
from prefixwatch.core.tokens import ADMIN, SENDING, read_token
from prefixwatch.sources.source import Source
from prefixwatch.sources.storage import Storage

Function = Callable[..., Any]


def setting(
    name: str, *names: str, variable: str = "", **attributes: Any
) -> Callable[[Function], Function]:
    """An option that its variable also sets. That is named for the option, unless given."""
    variable = variable or name.removeprefix("--").replace("-", "_").upper()
    attributes = {"help": SETTINGS[variable], "envvar": PREFIX + variable} | attributes
    return click.option(name, *names, show_envvar=True, **attributes)


def token() -> str | None:
    return read_token(SENDING)


def admin_token() -> str | None:
    return read_token(ADMIN)


def time_value(text: str, ahead: bool = False) -> datetime:
    try:
        return parse_time(text, ahead)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from error


def only_one(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> str | None:
    """The callback of a `multiple` option. A second value would otherwise replace the first."""
    if len(values) > 1:
        raise click.BadParameter("it takes one value.")
    return values[0] if values else None


def filter_option(
    name: str, metavar: str, help: str, choices: "click.Choice[str] | None" = None
) -> Callable[[Function], Function]:
    return click.option(
        name, metavar=metavar, help=help, type=choices, multiple=True, callback=only_one
    )


since_option = filter_option(
    "--since", "TIME", "Such as 30m, 7d or 2027-01-02, in UTC.  [default: all stored]"
)
until_option = filter_option("--until", "TIME", "The end of the range, which is not included.")
conversation_option = filter_option("--conversation", "ID", "Only this conversation.")
database_option = setting("--database", metavar="NAME")
retention_option = setting("--retention-days", type=click.IntRange(1, 3650), metavar="N")


def storage_options(command: Function) -> Function:
    """Passes `storage: Storage`."""

    @setting("--data", type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
    @setting("--clickhouse", metavar="URL")
    @database_option
    @functools.wraps(command)
    def wrapper(
        data: Path | None, clickhouse: str | None, database: str | None, **rest: Any
    ) -> Any:
        if len(named := list(filter(_typed, ("server", "data", "clickhouse")))) > 1:
            raise click.UsageError(f"Give --{named[0]} or --{named[1]}, not both.")
        if _typed("data"):
            clickhouse = None
        return command(storage=Storage(data, clickhouse, database), **rest)

    return wrapper


def source_options(command: Function) -> Function:
    """Passes `source: Source`."""

    @setting("--server", metavar="URL")
    @storage_options
    @functools.wraps(command)
    def wrapper(server: str | None, storage: Storage, **rest: Any) -> Any:
        if _typed("data") or _typed("clickhouse"):
            server = None
        return command(source=Source(storage, server), **rest)

    return wrapper


def _typed(name: str) -> bool:
    """A source named on the command line wins over one that the environment names."""
    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.COMMANDLINE
