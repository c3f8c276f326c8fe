"""The options of `instrument()` that `run` and `proxy` both take."""

import click

from prefixwatch.cli.options import Function, setting


def _a_date(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text:
        from prefixwatch.collector.rewrite.recovery import Recovery

        try:
            Recovery(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
    return text


_OPTIONS = [
    setting("--add-beta", is_flag=True),
    setting("--recover", is_flag=True),
    setting("--recover-until", metavar="DATE", callback=_a_date),
    setting("--capture", type=click.Path(dir_okay=False, resolve_path=True)),
]


def hook_options(command: Function) -> Function:
    """Passes `add_beta`, `recover`, `recover_until` and `capture`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
