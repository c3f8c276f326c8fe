import tempfile
from pathlib import Path

import click

from prefixwatch.cli.running import wait_until_stopped
from prefixwatch.sources.storage import Storage


@click.command("demo")
@click.option("--keep", is_flag=True, help="Add two more bugs, and leave the page up.")
def command(keep: bool) -> None:
    """Watch a deploy break, page once, and be explained, fixed and verified.

    The real SDK, hook, ClickHouse and notifier take part. Claude's part is simulated, so it needs
    no API key and costs nothing.
    """
    from prefixwatch.demo.tour import add_other_bugs, demo_server, tour

    with tempfile.TemporaryDirectory() as folder, demo_server(Storage(Path(folder))) as demo:
        tour(demo)
        if keep:
            add_other_bugs(demo)
            click.echo(f"\nThe page is at {demo.url}/ until you press Ctrl-C.")
            click.echo(f"In another terminal, try: prefixwatch problems --server {demo.url}")
            wait_until_stopped(demo.url, "showing the demo")
