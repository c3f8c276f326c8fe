"""Numbered migrations, the views that follow them, and retention.

Every statement can run twice, and at once with itself, so processors that start together need no
lock, and one that dies half-way is repaired by the next.
"""

import re
from contextlib import closing
from importlib.resources import files

from prefixwatch.core.errors import SetupError
from prefixwatch.processors.store.database import Database, checked_name
from prefixwatch.processors.store.view_files import view_statements, views_digest

_LEDGER = """CREATE TABLE IF NOT EXISTS migrations (number UInt32, applied DateTime DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number"""

# Migrations 1 to 7 also made the views of their day. The files in views/ take their place.
_VIEW = re.compile(r"^CREATE (OR REPLACE |MATERIALIZED )?VIEW ", re.MULTILINE)

# What each table's age is measured from. A `day` is a date, so it is kept one day more.
_AGES = {
    "exchanges": "toDateTime(received)",
    "links": "day",
    "findings": "toDateTime(ingested)",
    "awaits": "day",
    "usage": "day",
    "usage_buckets": "toDateTime(as_of)",
    "heartbeats": "toDateTime(time)",
    "drop_totals": "time",
    "openings": "toDateTime(ingested)",
    "notifications": "toDateTime(time)",
}


def migrations() -> dict[int, list[str]]:
    """The statements of each migration, in order. The last of each records it."""
    found = {}
    for file in sorted((files(__package__) / "migrations").iterdir(), key=lambda file: file.name):
        number = int(file.name.partition("_")[0])
        parts = map(str.strip, file.read_text("utf-8").split(";\n"))
        statements = [part for part in parts if part and not _VIEW.search(part)]
        found[number] = [*statements, f"INSERT INTO migrations (number) SELECT {number}"]
    return found


def schema_sql(name: str, retention_days: int | None = None) -> str:
    """A script for clickhouse-client that does what `migrate` does."""
    statements = [_create_database(name), f"USE {name}", _LEDGER]
    for migration in migrations().values():
        statements += migration
    statements += view_statements()
    if retention_days:
        statements += [_set_retention(table, retention_days) for table in _AGES]
    return "".join(f"{statement};\n\n" for statement in statements)


def migrate(database: Database, retention_days: int | None = None) -> None:
    """Runs no DDL where all is up to date. Without `retention_days`, retention stays as it is."""
    applied, known = applied_migrations(database), migrations()
    if applied - known.keys():
        raise SetupError(
            f"A later prefixwatch has migrated the database {database.name}. Upgrade this one."
        )
    if not applied:
        with closing(database.connect()) as client:
            client.command(_create_database(database.name))
        database.command(_LEDGER)
    for number, statements in known.items():
        for statement in statements if number not in applied else ():
            database.command(statement)
    [(digest,)] = database.tuples("SELECT argMax(digest, applied) FROM applied_views")
    for statement in view_statements() if digest != views_digest() else ():
        database.command(statement)
    if retention_days:
        engines = database.tuples(
            "SELECT name, engine_full FROM system.tables WHERE database = currentDatabase()"
        )
        for table, engine in engines:
            kept = re.search(r"TTL .*toIntervalDay\((\d+)\)", engine)
            if table in _AGES and not (kept and int(kept[1]) == _days(table, retention_days)):
                database.command(_set_retention(table, retention_days))


def applied_migrations(database: Database) -> set[int]:
    with closing(database.connect()) as client:
        ledger = client.query(
            "SELECT 1 FROM system.tables WHERE database = {name:String} AND name = 'migrations'",
            {"name": database.name},
        ).result_rows
    return {row[0] for row in database.tuples("SELECT number FROM migrations")} if ledger else set()


def _create_database(name: str) -> str:
    return f"CREATE DATABASE IF NOT EXISTS {checked_name(name)} ENGINE = Atomic"


def _days(table: str, retention_days: int) -> int:
    return retention_days + (_AGES[table] == "day")


def _set_retention(table: str, days: int) -> str:
    return f"ALTER TABLE {table} MODIFY TTL {_AGES[table]} + INTERVAL {_days(table, days)} DAY"
