import os
import signal
from pathlib import Path

import click

from prefixwatch.cli.hook_options import hook_options
from prefixwatch.cli.options import setting
from prefixwatch.collector import hook
from prefixwatch.collector.export.destination import DEFAULT_ENDPOINT, Destination
from prefixwatch.core.errors import SetupError


@click.command("run", context_settings={"allow_interspersed_args": False})
@setting("--endpoint", metavar="URL")
@hook_options
@setting("--keep-text", type=click.Path(file_okay=False, resolve_path=True))
@click.argument("words", metavar="-- COMMAND [ARGS]...", nargs=-1, required=True)
def command(words: tuple[str, ...], **options: str | bool | None) -> None:
    """Run a command with the hook on in every Python process that it starts.

    prefixwatch must be installed for that Python, too. The command takes this process's place, so
    its signals and its exit code are its own.
    """
    for name, value in options.items():
        if value:
            os.environ[f"PREFIXWATCH_{name.upper()}"] = str(value)
    _check(Destination())
    folders = [str(Path(hook.__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    # Python ignores this signal, and a shell script would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(words[0], words)
    except OSError as error:
        raise SetupError(f"Cannot run {words[0]}: {error.strerror}.") from error


def _check(destination: Destination) -> None:
    if destination.problem:
        raise SetupError(f"Cannot send spans to {destination.name}: {destination.problem}.")
    if destination.is_otel and not destination.turned_off_by:
        click.echo(
            f"prefixwatch sends spans to {destination.name}, as OpenTelemetry's variables say. "
            f"For `prefixwatch serve`, add --endpoint {DEFAULT_ENDPOINT}",
            err=True,
        )
