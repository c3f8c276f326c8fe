from typing import Any

import click

from prefixwatch.cli.running import listen_option
from prefixwatch.cli.server_options import serve, server_options
from prefixwatch.sources.storage import Storage


@click.command("serve")
@listen_option(4318)
@server_options
def command(storage: Storage, **settings: Any) -> None:
    """Receive spans, name the edit behind each mismatch, and alert.

    It needs no other service: the database is embedded. --kafka and --clickhouse swap yours in.
    """
    serve(f"storing in {storage.name}", storage=storage, **settings)
