"""The `prefixwatch` command. Each subcommand is a module here, imported only when it runs."""

import importlib

import click

from prefixwatch.core.errors import SetupError

# Listed here so that `--help` imports nothing and works without the `server` extra.
COMMANDS = {
    "demo": "Run a buggy agent through the whole pipeline, with no API key.",
    "audit": "Find mismatches and cache misses in capture files.",
    "preflight": "Check that a gateway keeps thinking blocks valid.",
    "serve": "Receive spans, attribute mismatches and alert, all in one process.",
    "proxy": "Watch clients in any language, through their base URL.",
    "collect": "Receive spans and put them on Kafka.",
    "process": "Read spans from Kafka into ClickHouse, and attribute mismatches.",
    "dead-letters": "List or replay the Kafka records that could not be read.",
    "import": "Load capture files into the pipeline.",
    "mismatches": "List the mismatches that the pipeline has found.",
    "explain": "Show the edit behind an incident, and its fix.",
    "snooze": "Keep the notifier quiet about a group of alerts until a date.",
    "report": "Show spend, cache hit rate and waste, and what to fix first.",
    "grafana": "Export or push the dashboards and alert rules.",
    "doctor": "Check each link from hook to alert, and say what to fix.",
    "schema": "Print the ClickHouse DDL.",
    "simulate": "Run a local Messages API that enforces binding and caching.",
}

INSTALL_SERVER = "pip install '.[server]'"


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        try:
            module = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}")
        except ModuleNotFoundError as error:
            raise click.ClickException(
                f"`{cmd_name}` needs the server extra ({error.name} is missing). "
                f"In a clone of prefixwatch, run: {INSTALL_SERVER}"
            ) from error
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="prefixwatch")
def main() -> None:
    """Name the edit behind each thinking mismatch, and price each prompt-cache miss."""
