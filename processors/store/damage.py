"""Sets aside the parts of tables that can no longer be read, and saves what it can of them.

One damaged part fails every query and merge that touches it, which would stop the analysis for all
services. ClickHouse counts those failures, whoever ran the query, so the count says when to look.
"""

import logging
from collections import deque

from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError

from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.view_files import views

_SIGNS = (
    "CHECKSUM_DOESNT_MATCH",
    "CORRUPTED_DATA",
    "CANNOT_DECOMPRESS",
    "UNKNOWN_CODEC",
    "TOO_LARGE_SIZE_COMPRESSED",
    "CANNOT_READ_ALL_DATA",
    "ATTEMPT_TO_READ_AFTER_EOF",
    "BAD_SIZE_OF_FILE_IN_DATA_PART",
    "NO_FILE_IN_DATA_PART",
    "FILE_DOESNT_EXIST",
    "CANNOT_READ_FROM_FILE_DESCRIPTOR",
)
_MOST_READS = 200
"""Of one part, in search of the rows that can still be read."""

log = logging.getLogger(__name__)


def is_sign_of_damage(error: Exception) -> bool:
    return any(f"({name})" in str(error) for name in _SIGNS)


def signs_of_damage(database: Database) -> int:
    """A count that grows with each read that fails as one of a damaged file would."""
    found = database.system_tuples(f"SELECT sum(value) FROM system.errors WHERE name IN {_SIGNS}")
    return found[0][0] if found else 0


def parts_set_aside(database: Database) -> list[str]:
    """Their folders. ClickHouse sets a part aside by itself if it cannot open it at the start."""
    found = database.system_tuples("""
        SELECT path FROM system.detached_parts
        WHERE database = currentDatabase() AND (reason = '' OR reason LIKE 'broken%') ORDER BY path
    """)
    return [path for (path,) in found]


def set_aside_damaged_parts(database: Database) -> set[str]:
    """Reads all the data once. Returns the tables that have lost rows.

    Replicated tables are left alone, since ClickHouse mends those from another replica.
    """
    tables = database.tuples("""
        SELECT name FROM system.tables WHERE database = currentDatabase()
            AND engine LIKE '%MergeTree' AND NOT match(engine, '^(Replicated|Shared)')
    """)
    harmed = set()
    for (table,) in tables:
        check = f"CHECK TABLE {table} SETTINGS check_query_single_value_result = 0, max_threads = 1"
        with database.client() as client:
            results = client.raw_query(check, fmt="TSV").decode(errors="replace").splitlines()
        for part, passed, _ in (line.split("\t", 2) for line in results):
            if passed == "0" and _set_aside(database, table, part):
                harmed.add(table)
    return harmed


def refill(database: Database, table: str) -> None:
    """Makes a table's rows again from the spans, if that is where they come from."""
    if select := views().get(f"exchanges_to_{table}"):
        columns = ", ".join(row[0] for row in database.tuples(f"DESCRIBE (\n{select}\n)"))
        database.command(f"INSERT INTO {table} ({columns})\n{select}")


def _set_aside(database: Database, table: str, part: str) -> int:
    """Returns how many rows were lost. The others are copied first, so a crash loses no more."""
    [(rows, granules)] = database.tuples(
        "SELECT sum(rows), sum(marks) FROM system.parts WHERE active "
        "AND database = currentDatabase() AND table = {table:String} AND name = {part:String}",
        table=table,
        part=part,
    )
    if not rows:
        return 0
    lost = rows
    for start, stop in _readable_ranges(database, table, part, rows, rows // granules // 8):
        database.command(f"INSERT INTO {table} SELECT * FROM {_range(table, part, start, stop)}")
        lost -= stop - start
    database.command(f"ALTER TABLE {table} DETACH PART '{part}'")
    log.error(
        "Part %s of the table %s is damaged, so it has been set aside. %d of its %d rows could "
        "not be read. Check the disk. `prefixwatch doctor` says where the part lies.",
        *(part, table, lost, rows),
    )
    return int(lost)


def _readable_ranges(
    database: Database, table: str, part: str, rows: int, smallest: int
) -> list[tuple[int, int]]:
    """Halves each range that cannot be read, until it is small."""
    readable, untried = [], deque([(0, rows)])
    for _ in range(_MOST_READS):
        if not untried:
            break
        start, stop = untried.popleft()
        try:
            database.tuples(f"SELECT sum(ignore(*)) FROM {_range(table, part, start, stop)}")
            readable.append((start, stop))
        except OperationalError:
            raise
        except DatabaseError:
            if stop - start > max(smallest, 1):
                middle = (start + stop) // 2
                untried += [(start, middle), (middle, stop)]
    return readable


def _range(table: str, part: str, start: int, stop: int) -> str:
    return f"{table} WHERE _part = '{part}' AND _part_offset >= {start} AND _part_offset < {stop}"
