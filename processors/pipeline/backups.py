"""Copies every table to a ZIP file, and back into any database of this release or a later one.

The file holds each table as pieces of tab-separated rows in zstd, and lastly a manifest. It owes
nothing to the engine, so it also moves data between a folder, a server and a cluster.
"""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import zstandard

from prefixwatch.core.backup_file import MANIFEST, read_manifest
from prefixwatch.core.errors import SetupError
from prefixwatch.processors.pipeline.rollup import roll_up
from prefixwatch.processors.store.database import PLAIN_INSERT, Database
from prefixwatch.processors.store.disk import require_room
from prefixwatch.processors.store.schema import migrations, retention_days, tables
from prefixwatch.processors.store.view_files import views
from prefixwatch.processors.store.window import Window

PIECE_BYTES = 64 * 2**20

_OF_ONE_DATABASE = ("migrations", "applied_views", "markers", "erasing")
_PRICES = ("price_files", "rates")
_INSERT = {**PLAIN_INSERT, "precise_float_parsing": 1, "max_partitions_per_insert_block": 0}


def write_backup(database: Database, output: IO[bytes]) -> None:
    """Processors may keep running. `output` need not be seekable."""
    described = {}
    with ZipFile(output, "w") as archive:
        # Heartbeats are read first. They say which spans may lack their findings and sums, which
        # a processor then works out after a restore, as it would after a crash.
        for table in sorted(_in_restoring_order(), key=lambda name: name != "heartbeats"):
            columns, rows, pieces = _columns(database, table), 0, []
            for number, piece in enumerate(_read(database, table, columns)):
                pieces.append(f"{table}/{number:06}.tsv.zst")
                archive.writestr(pieces[-1], zstandard.compress(piece, 1))
                rows += piece.count(b"\n")
            described[table] = {"columns": columns, "rows": rows, "pieces": pieces}
        manifest = {
            "migrations": list(migrations()),
            "retention_days": retention_days(database),
            "tables": described,
        }
        archive.writestr(MANIFEST, json.dumps(manifest, indent=1))


def restore(database: Database, path: Path) -> None:
    """Adds the backup to what is stored. A request counts once, so it is safe to run again.

    A column that an earlier release lacked takes its default, as it does in a migration.
    """
    manifest = read_manifest(path)
    _require_fit(database, manifest)
    if database.folder:
        require_room(database.folder, 2 * path.stat().st_size)
    in_use = any(database.tuples(f"SELECT 1 FROM {table} LIMIT 1") for table in _PRICES)
    with ZipFile(path) as archive, database.client() as client:
        for table in _in_restoring_order():
            described = manifest["tables"].get(table)
            if not described or (in_use and table in _PRICES):
                continue
            for name in described["pieces"]:
                piece = archive.read(name)
                client.raw_insert(table, described["columns"], piece, _INSERT, "TSV", "zstd")
    # This table alone would keep a row twice.
    database.command("OPTIMIZE TABLE heartbeats FINAL DEDUPLICATE")
    database.catch_up()
    if in_use:
        roll_up(database, Window(None, 0, database.now()))
        database.catch_up()


def _require_fit(database: Database, manifest: dict[str, Any]) -> None:
    if set(manifest["migrations"]) - migrations().keys():
        raise SetupError("A later prefixwatch made this backup. Upgrade this one.")
    if (days := manifest["retention_days"]) > retention_days(database):
        raise SetupError(
            f"The backup keeps {days} days, more than this database does, so its oldest data "
            f"would expire at once. First start `serve` or `process` with --retention-days {days}."
        )


def _in_restoring_order() -> list[str]:
    """What was already notified comes before findings, so that a notifier pages nobody again.

    A table that a materialized view fills comes after the view's source, so its own rows win.
    """
    pairs = [name.split("_to_") for name in views() if "_to_" in name]
    ranks = {target: 2 for _, target in pairs} | {source: 1 for source, _ in pairs}
    ranks["heartbeats"] = 3
    names = [table.name for table in tables() if table.name not in _OF_ONE_DATABASE]
    return sorted(names, key=lambda name: ranks.get(name, 0))


def _columns(database: Database, table: str) -> list[str]:
    rows = database.tuples(f"DESCRIBE TABLE {table}")
    return [name for name, _, kind, *_ in rows if kind in ("", "DEFAULT")]


def _read(database: Database, table: str, columns: list[str]) -> Iterator[bytes]:
    """Pieces of whole rows."""
    query = f"SELECT {', '.join(f'`{name}`' for name in columns)} FROM {table}"
    # Small blocks keep memory low, since a span can be large.
    query += " SETTINGS max_block_size = 2048, max_threads = 1"
    with database.client() as client, client.raw_stream(query, fmt="TSV") as stream:
        stream.auto_close = False  # type: ignore[union-attr]  # urllib3 needs this to be wrapped.
        reader = io.BufferedReader(stream)  # type: ignore[type-var]
        while piece := reader.read(PIECE_BYTES) + reader.readline():
            yield piece
