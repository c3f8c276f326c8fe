import tempfile
from pathlib import Path

import click

from prefixwatch.cli.running import wait_until_stopped
from prefixwatch.sources.storage import Storage


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave the page up until Ctrl-C.")
def command(keep: bool) -> None:
    """Run an agent with planted bugs through the SDK, hook, ClickHouse and alert.

    Claude's part is simulated: it needs no API key and costs nothing.
    """
    from prefixwatch.demo.tour import tour
    from prefixwatch.serving.server import run_server

    with tempfile.TemporaryDirectory() as folder:
        storage = Storage(Path(folder))
        tour(storage)
        if keep:
            with run_server(storage) as server:
                click.echo(f"\nThe page is at {server.url}/ until you press Ctrl-C.")
                click.echo(
                    f"In another terminal, try: prefixwatch mismatches --server {server.url}"
                )
                wait_until_stopped(server.url, "showing the demo")
