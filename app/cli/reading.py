"""What `audit` and `import` tell a user about reading capture files."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from prefixwatch.collector.captures.exchanges import Captured
from prefixwatch.collector.captures.files import CaptureFiles
from prefixwatch.collector.captures.position import Position, Unreadable
from prefixwatch.text.findings import printable

MAX_ERRORS_SHOWN = 50
QUIET_SECONDS = 2.0
LOG_SECONDS = 10.0

files_argument = click.argument("files", nargs=-1, required=True, type=click.Path(readable=False))


@contextmanager
def progress() -> Iterator[Callable[[int, int], None]]:
    """Silent at first. Then one line that updates on a terminal, or one now and then in a log."""
    terminal = sys.stderr.isatty()
    due = time.monotonic() + (QUIET_SECONDS if terminal else LOG_SECONDS)
    shown = ""

    def show(done: int, total: int) -> None:
        nonlocal due, shown
        if (now := time.monotonic()) >= due:
            due = now + (0.2 if terminal else LOG_SECONDS)
            shown = f"Read {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
            click.echo(f"\r{shown}" if terminal else shown, err=True, nl=not terminal)

    try:
        yield show
    finally:
        if terminal and shown:
            click.echo(f"\r{' ' * len(shown)}\r", err=True, nl=False)


def input_problems(files: CaptureFiles, captured: Captured) -> list[Unreadable]:
    problems = sorted(files.problems + captured.problems)
    if not problems and not captured.claude_calls:
        problems.append(Unreadable(Position("", 0), "no Claude request was found"))
    return problems


def report_input(files: CaptureFiles, captured: Captured) -> None:
    lines = [f"Skipped {Position(name, 0)}: it holds no captures." for name in files.other_files]
    if skipped := files.skipped + captured.skipped:
        lines.append(f"Skipped requests that are not calls to the Messages API: {skipped}.")
    problems = input_problems(files, captured)
    for source, message in problems[:MAX_ERRORS_SHOWN]:
        lines.append(f"Error: {source}: {message}" if source.file else f"Error: {message}")
    if len(problems) > MAX_ERRORS_SHOWN:
        lines.append(f"Error: and {len(problems) - MAX_ERRORS_SHOWN} more")
    for line in lines:
        click.echo(printable(line), err=True)
