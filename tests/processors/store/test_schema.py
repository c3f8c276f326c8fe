import re
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest
from click.testing import CliRunner

from prefixwatch.cli import main
from prefixwatch.core.errors import SetupError
from prefixwatch.processors.store.schema import applied_migrations, migrate, migrations, tables
from prefixwatch.processors.store.tables import SYNCED_FIRST
from tests.support.incidents import edited_system
from tests.support.server import feed


def definitions(database):
    query = "SELECT name, create_table_query FROM system.tables WHERE database = currentDatabase()"
    # The printed schema must run on every version, so it lacks this setting.
    return {name: sql.replace(f", {SYNCED_FIRST} = 0", "") for name, sql in database.tuples(query)}


def test_processors_can_migrate_at_once(storage):
    with storage.open() as database, ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: migrate(database, days=7), range(4)))
        assert applied_migrations(database) == migrations().keys()
        assert "toIntervalDay(7)" in definitions(database)["exchanges"]


def test_the_printed_schema_is_the_migrated_one(database):
    migrate(database, days=90)
    migrated = definitions(database)
    options = ["--database", database.name, "--retention-days", "90"]
    script = CliRunner().invoke(main, ["schema", *options]).output
    database.command(f"DROP DATABASE {database.name}")
    client = database.connect()
    for statement in script.split(";\n")[:-1] * 2:
        client.command(statement)
    client.close()
    assert definitions(database) == migrated
    assert applied_migrations(database) == migrations().keys()


def test_retention_is_remembered_and_removes_only_what_is_older(database, pipeline, simulator):
    migrate(database, days=90)
    migrate(database)
    feed(pipeline, edited_system(simulator))
    database.command("""
        INSERT INTO exchanges SELECT * REPLACE (received - INTERVAL 60 DAY AS received)
        FROM exchanges
    """)

    def kept():
        database.command("OPTIMIZE TABLE exchanges FINAL")
        return database.tuples("SELECT count() FROM exchanges")[0][0]

    assert kept() == 6
    migrate(database, days=45)
    assert kept() == 3


def test_views_are_replaced_only_when_their_files_have_changed(database):
    migrated = definitions(database)
    database.command("CREATE OR REPLACE VIEW warnings AS SELECT 1")
    database.command("ALTER TABLE exchanges_to_usage MODIFY QUERY SELECT key FROM exchanges")
    migrate(database)
    assert definitions(database) != migrated
    database.insert("applied_views", [{"digest": "of another release"}])
    migrate(database)
    assert definitions(database) == migrated


def test_last_months_bill_is_whole_all_this_month(database):
    kept = re.findall(r"TTL .*toIntervalDay\((\d+)\)", "\n".join(definitions(database).values()))
    assert min(map(int, kept)) > 62


def test_a_database_from_a_later_release_is_refused(database):
    database.insert("migrations", [{"number": 9999}])
    with pytest.raises(SetupError, match="Upgrade"):
        migrate(database)


def test_every_table_is_synced_and_follows_the_retention(database):
    """It asks ClickHouse, so that a table which the code overlooks would show."""
    migrate(database, days=7)
    kept = {name: sql for name, sql in definitions(database).items() if "MergeTree" in sql}
    assert kept.keys() == {table.name for table in tables()}
    for name, sql in kept.items():
        assert "min_rows_to_fsync_after_merge = 1" in sql, name
        assert "fsync_after_insert = 1" in sql, name
        assert set(re.findall(r"TTL .*toIntervalDay\((\d+)\)", sql)) <= {"7", "8"}, name


def test_no_two_migrations_share_a_number():
    folder = files("prefixwatch.processors.store") / "migrations"
    assert list(migrations()) == list(range(1, len(list(folder.iterdir())) + 1))
