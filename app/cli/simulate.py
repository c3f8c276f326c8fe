"""`prefixwatch simulate`: the simulator on its own."""

import threading
from contextlib import suppress

import click

from prefixwatch.simulator import Simulator


@click.command()
@click.option(
    "--listen",
    default="127.0.0.1:8089",
    show_default=True,
    metavar="HOST:PORT",
    help="Where to listen. Port 0 picks a free one.",
)
@click.option("--seed", type=int, help="Make ids and signatures repeatable.")
@click.option(
    "--enforced/--unenforced",
    default=True,
    help="Whether accounts reject a mismatch on the models that leave it to the account.",
)
def command(listen: str, seed: int | None, enforced: bool) -> None:
    """Run a local Messages API that enforces thinking binding and prompt caching."""
    host, _, port = listen.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise click.BadParameter(f"{listen!r} is not HOST:PORT.", param_hint="--listen")
    try:
        with Simulator(seed=seed, enforced=enforced).serve(host, int(port)) as url:
            click.echo(f"Simulated Messages API. Use any API key, and ANTHROPIC_BASE_URL={url}")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()
    except OSError as error:
        raise click.ClickException(f"Can't listen on {listen}: {error.strerror}") from error
