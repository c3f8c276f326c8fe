"""Numbered migrations, the views that follow them, and retention.

Every statement can run twice, and at once with itself, so processors that start together need no
lock, and one that dies half-way is repaired by the next.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache
from importlib.resources import files
from itertools import chain

from prefixwatch.core.errors import SetupError
from prefixwatch.processors.store.database import Database, checked_cluster, checked_name
from prefixwatch.processors.store.tables import (
    SYNCED,
    SYNCED_FIRST,
    Table,
    on_cluster,
    replicated,
    tables_in,
)
from prefixwatch.processors.store.view_files import view_statements, views_digest

_LEDGER = """CREATE TABLE IF NOT EXISTS migrations (number UInt32, applied DateTime DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number"""

# Migrations 1 to 7 also made the views of their day. The files in views/ take their place.
_VIEW = re.compile(r"^CREATE (OR REPLACE |MATERIALIZED )?VIEW ", re.MULTILINE)


@cache
def migrations() -> dict[int, list[str]]:
    """The statements of each migration, in order."""
    found = {}
    for file in sorted((files(__package__) / "migrations").iterdir(), key=lambda file: file.name):
        parts = map(str.strip, file.read_text("utf-8").split(";\n"))
        found[int(file.name.partition("_")[0])] = [p for p in parts if p and not _VIEW.search(p)]
    return found


def tables() -> list[Table]:
    return tables_in(chain([_LEDGER], *migrations().values()))


def schema_sql(name: str, days: int | None = None, cluster: str | None = None) -> str:
    """A script for clickhouse-client that does what `migrate` does."""
    statements = [
        _create_database(name),
        f"USE {name}",
        _LEDGER,
        *chain(*migrations().values()),
        *(table.synced() for table in tables()),
        *(table.retained(days) for table in tables() if days and table.age),
        *view_statements(),
        _record(migrations()),
    ]
    if cluster:
        statements = [on_cluster(replicated(s, name), checked_cluster(cluster)) for s in statements]
    return "".join(f"{statement};\n\n" for statement in statements)


def migrate(database: Database, days: int | None = None) -> None:
    """Runs no DDL where all is up to date. Without `days`, retention stays as it is."""
    applied = applied_migrations(database)
    _refuse_later(database, applied)
    if not applied:
        _create(database)
    run = _runner(database)
    if pending := [number for number in migrations() if number not in applied]:
        for statement in chain([_LEDGER], *(migrations()[number] for number in pending)):
            run(statement)

    engines = _engines(database)
    known = database.system_tuples(
        f"SELECT name || ' = 0' FROM system.merge_tree_settings WHERE name = '{SYNCED_FIRST}'"
    )
    # Whoever applies the printed schema lacks this setting, and may give us no right to add it.
    optional = [setting for (setting,) in known if pending or database.embedded]
    for table in tables():
        # ClickHouse Cloud's shared tables are kept in object storage, which needs no syncing.
        engine = engines[table.name]
        if not (
            engine.startswith("Shared")
            or all(setting in engine for setting in [*SYNCED, *optional])
        ):
            run(table.synced(*optional))
    # A table that is new takes the retention that the others have.
    kept = _days_kept(engines["exchanges"])
    if days := days or (kept if pending else 0):
        if days < kept:
            _drop_expired_days(database, days)
        for table in tables():
            if table.age and _days_kept(engines[table.name]) != days + table.extra_days:
                run(table.retained(days))

    for statement in () if _has_todays_views(database) else view_statements():
        run(statement)
    if pending:
        database.command(_record(pending))
        database.catch_up()


def require_migrated(database: Database) -> None:
    """For commands that may not migrate, since another release's processor may be at work."""
    if not (applied := applied_migrations(database)):
        raise SetupError(f"prefixwatch has stored nothing in database {database.name}.")
    _refuse_later(database, applied)
    if applied != migrations().keys() or not _has_todays_views(database):
        raise SetupError(
            f"The database {database.name} is from another release of prefixwatch. Start this "
            "release's `serve` or `process` on it, or run `prefixwatch process --migrate`, with "
            "the PREFIXWATCH_PRICES that you use, if any."
        )


def retention_days(database: Database) -> int:
    return _days_kept(_engines(database)["exchanges"])


def applied_migrations(database: Database) -> set[int]:
    with closing(database.connect()) as client:
        ledger = client.query(
            "SELECT 1 FROM system.tables WHERE database = {name:String} AND name = 'migrations'",
            {"name": database.name},
        ).result_rows
    return {row[0] for row in database.tuples("SELECT number FROM migrations")} if ledger else set()


def _refuse_later(database: Database, applied: set[int]) -> None:
    if applied - migrations().keys():
        raise SetupError(
            f"A later prefixwatch has migrated the database {database.name}. Upgrade this one."
        )


def _create(database: Database) -> None:
    statement = _create_database(database.name)
    with closing(database.connect()) as client:
        client.command(on_cluster(statement, database.cluster) if database.cluster else statement)


def _create_database(name: str) -> str:
    """It names no engine, because ClickHouse Cloud accepts only its own."""
    return f"CREATE DATABASE IF NOT EXISTS {checked_name(name)}"


def _runner(database: Database) -> Callable[[str], None]:
    """Gives a function that runs one statement on every replica."""
    if database.embedded:
        return database.command
    spreads_ddl = database.tuples(
        "SELECT 1 FROM system.databases WHERE name = currentDatabase() AND engine = 'Replicated'"
    )
    ledger = _engines(database).get("migrations", "")

    def run(statement: str) -> None:
        if spreads_ddl:
            statement = replicated(statement, None)
        elif ledger and ledger.startswith("Replicated") != bool(database.cluster):
            advice = "Take `cluster` out of" if database.cluster else "Add ?cluster=NAME to"
            raise SetupError(
                f"The tables of {database.name} are {'not ' * bool(database.cluster)}replicated. "
                f"{advice} the ClickHouse URL, or move the data with `backup` and `restore`."
            )
        elif database.cluster:
            statement = on_cluster(replicated(statement, database.name), database.cluster)
        database.command(statement)

    return run


def _engines(database: Database) -> dict[str, str]:
    query = "SELECT name, engine_full FROM system.tables WHERE database = currentDatabase()"
    return {name: engine for name, engine in database.tuples(query)}  # noqa: C416


def _days_kept(engine: str) -> int:
    kept = re.search(r"TTL .*toIntervalDay\((\d+)\)", engine)
    return int(kept[1]) if kept else 0


def _drop_expired_days(database: Database, days: int) -> None:
    """Frees most of the room at once. Expiry by TTL is slower, and needs room to work in."""
    expired = database.tuples(
        f"SELECT _partition_id FROM exchanges GROUP BY ALL HAVING max(received) < now() - {days}"
        " * 86400"
    )
    for (partition,) in expired:
        database.command(f"ALTER TABLE exchanges DROP PARTITION ID '{partition}'")


def _has_todays_views(database: Database) -> bool:
    [(digest,)] = database.tuples("SELECT argMax(digest, applied) FROM applied_views")
    return bool(digest == views_digest())


def _record(numbers: Iterable[int]) -> str:
    return f"INSERT INTO migrations (number) SELECT arrayJoin({list(numbers)})"
