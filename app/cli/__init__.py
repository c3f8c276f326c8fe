"""The `prefixwatch` command. Each subcommand is a module here, imported only when it runs."""

import importlib

import click

from prefixwatch.core.errors import SetupError

# Listed here so that `--help` imports nothing and works without the `server` extra.
COMMANDS = {
    "Run it": {
        "demo": "Run a buggy agent through the pipeline, with no API key.",
        "serve": "Receive spans, name each edit and alert, in one process.",
        "run": "Run a Python program with the hook on, and no change to its code.",
        "proxy": "Watch clients in any language, through their base URL.",
        "import": "Load capture files into the pipeline.",
        "doctor": "Check each link from hook to alert, and say what to fix.",
        "settings": "List every variable that can be set.",
    },
    "Read what it found": {
        "problems": "List what there is to fix.",
        "mismatches": "List mismatches and warnings.",
        "explain": "Show the edit behind a problem or a request, and its fix.",
        "report": "Show spend, cache hit rate and waste, and what to fix first.",
    },
    "Act on it": {
        "verify": "Say whether a deploy has fixed a problem.",
        "resolve": "Close a problem.",
        "snooze": "Keep a problem's alerts quiet until a date.",
    },
    "Look after the data": {
        "backup": "Copy all that is stored to a file.",
        "restore": "Bring a backup back.",
        "erase": "Remove one tenant or conversation.",
    },
    "Check with no server": {
        "audit": "Find mismatches and cache misses in capture files.",
        "preflight": "Check that a gateway keeps thinking blocks valid.",
        "simulate": "Run a local Messages API that enforces binding and caching.",
    },
    "Run a fleet": {
        "collect": "Receive spans and put them on Kafka.",
        "process": "Read spans from Kafka into ClickHouse, and name each edit.",
        "dead-letters": "List or replay the Kafka records that could not be read.",
        "grafana": "Export or push the dashboards and alert rules.",
        "schema": "Print the ClickHouse DDL.",
    },
}
_NAMES = [name for section in COMMANDS.values() for name in section]


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _NAMES))
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in section.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            problem = str(error)
        except ModuleNotFoundError as error:
            problem = (
                f"This needs the server extra ({error.name} is missing). "
                "In a clone of prefixwatch, run: pip install '.[server]'"
            )
        click.echo(f"Error: {problem}", err=True)
        raise click.exceptions.Exit(2)


@click.group(
    cls=Commands,
    # Click suggests one of these names after a typo. `get_command` gives the real commands.
    commands=[click.Command(name) for name in _NAMES],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="prefixwatch")
def main() -> None:
    """Name the edit behind each thinking mismatch, and price each prompt-cache miss."""
