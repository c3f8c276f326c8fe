"""An option for each dimension, for the commands that read."""

from prefixwatch.cli.options import Function, filter_option
from prefixwatch.core.dimensions import DIMENSIONS


def dimension_options(command: Function) -> Function:
    """Passes each dimension's value, or None, under the dimension's name."""
    for dimension in reversed(DIMENSIONS):
        command = filter_option(f"--{dimension.name}", "NAME", dimension.help)(command)
    return command
