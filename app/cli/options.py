"""Options that several commands of the server extra share."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from prefixwatch.source import Source
from prefixwatch.storage import Storage

Function = Callable[..., Any]


def setting(name: str, *names: str, **attributes: Any) -> Callable[[Function], Function]:
    """An option that its PREFIXWATCH_ variable also sets."""
    variable = "PREFIXWATCH_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *names, envvar=variable, show_envvar=True, **attributes)


def token() -> str | None:
    """It has no option, because other users of a machine can read command lines."""
    return os.environ.get("PREFIXWATCH_TOKEN") or None


database_option = setting("--database", help="ClickHouse database.  [default: prefixwatch]")
retention_option = setting(
    "--retention-days",
    type=click.IntRange(1, 3650),
    help="Days to keep data after it arrives. It is remembered, and starts at 30.",
)


def storage_options(command: Function) -> Function:
    """Passes `storage: Storage`."""

    @setting(
        "--data",
        type=click.Path(file_okay=False, path_type=Path),
        help="Folder of the embedded database.  [default: in your user data folder]",
    )
    @setting("--clickhouse", metavar="URL", help="Use a server: https://USER:PASSWORD@HOST:PORT.")
    @database_option
    @functools.wraps(command)
    def wrapper(
        data: Path | None, clickhouse: str | None, database: str | None, **rest: Any
    ) -> Any:
        if _typed("data") and not _typed("clickhouse"):
            clickhouse = None
        return command(storage=Storage(data, clickhouse, database), **rest)

    return wrapper


def source_options(command: Function) -> Function:
    """Passes `source: Source`."""

    @setting("--server", metavar="URL", help="Ask a running `prefixwatch serve`.")
    @storage_options
    @functools.wraps(command)
    def wrapper(server: str | None, storage: Storage, **rest: Any) -> Any:
        if (_typed("data") or _typed("clickhouse")) and not _typed("server"):
            server = None
        return command(source=Source(storage, server, token()), **rest)

    return wrapper


def _typed(name: str) -> bool:
    """A place named on the command line wins over one that the environment names."""
    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.COMMANDLINE
