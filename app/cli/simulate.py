import threading
from contextlib import suppress

import click

from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.listen import Address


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
    help="Whether accounts reject a mismatch on the models that leave it to the account.  "
    "[default: enforced]",
)
def command(listen: str, seed: int | None, enforced: bool) -> None:
    """Run a local Messages API that enforces thinking binding and prompt caching."""
    from prefixwatch.simulator import Simulator

    address = Address.parse(listen)
    try:
        with Simulator(seed=seed, enforced=enforced).serve(*address) as url:
            click.echo(f"Simulated Messages API. Use any API key, and ANTHROPIC_BASE_URL={url}")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()
    except OSError as error:
        raise SetupError(f"Cannot listen on {address}: {error.strerror}.") from error
