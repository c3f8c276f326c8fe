"""What must hold for every table: that it survives a power cut, expires, and is replicated.

It is applied to whatever tables the migrations create, so that a new one cannot be forgotten.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

DEFAULT_RETENTION_DAYS = 65

# ClickHouse syncs nothing by default. It deletes the parts that it has merged, so a merge that is
# not synced can lose data that had been safe for weeks.
SYNCED = (
    "fsync_after_insert = 1",
    "fsync_part_directory = 1",
    "min_rows_to_fsync_after_merge = 1",
    "min_compressed_bytes_to_fsync_after_fetch = 1",
    # Replaced parts then need not be kept as a fallback, and erased rows must not linger in them.
    "old_parts_lifetime = 0",
    # A change of retention then reads only the dates, and rewrites no data.
    "materialize_ttl_recalculate_only = 1",
)

# Newer versions name an inserted part before they sync it. A power cut then leaves a broken part,
# which holds nothing that was acknowledged, but cannot be told from damaged data.
SYNCED_FIRST = "group_fsync_before_insert_finish"

_CREATE = re.compile(r"^CREATE TABLE IF NOT EXISTS (\w+)", re.MULTILINE)
_ENGINE = re.compile(r"^ENGINE = (\w*MergeTree)(?:\((.*?)\))?", re.MULTILINE)
_TTL = re.compile(r"^TTL (.*) \+ INTERVAL (\d+) DAY", re.MULTILINE)
_DDL = re.compile(
    r"^(?:CREATE(?: OR REPLACE| MATERIALIZED)?|ALTER|DROP) (?:DATABASE|TABLE|VIEW) "
    r"(?:IF (?:NOT )?EXISTS )?\w+",
    re.MULTILINE,
)


class Table(NamedTuple):
    name: str
    age: str = ""
    """What its rows' age is measured from. Empty if retention does not apply to it."""
    extra_days: int = 0
    """A table that knows only the date keeps its rows for one day more."""

    def synced(self, *more: str) -> str:
        return f"ALTER TABLE {self.name} MODIFY SETTING {', '.join([*SYNCED, *more])}"

    def retained(self, days: int) -> str:
        # Waiting until every part has the new time would hang on a full disk.
        return (
            f"ALTER TABLE {self.name} MODIFY TTL {self.age} + INTERVAL {days + self.extra_days} "
            "DAY SETTINGS alter_sync = 0"
        )


def tables_in(statements: Iterable[str]) -> list[Table]:
    """Those that hold data. Retention applies to each that is created with the default one."""
    tables = []
    for statement in statements:
        if (created := _CREATE.search(statement)) and _ENGINE.search(statement):
            ttl = _TTL.search(statement)
            if ttl and (extra_days := int(ttl[2]) - DEFAULT_RETENTION_DAYS) >= 0:
                tables.append(Table(created[1], ttl[1], extra_days))
            else:
                tables.append(Table(created[1]))
    return tables


def replicated(statement: str, database: str | None) -> str:
    """With its engine replicated. Give no `database` if its own engine names the replicas."""
    if not (created := _CREATE.search(statement)):
        return statement
    # The path names no shard, so every server of the cluster holds all the data.
    where = [f"'/clickhouse/prefixwatch/{database}/{created[1]}', '{{replica}}'"] * bool(database)

    def engine(match: re.Match[str]) -> str:
        return f"ENGINE = Replicated{match[1]}({', '.join(filter(None, [*where, match[2]]))})"

    return _ENGINE.sub(engine, statement)


def on_cluster(statement: str, cluster: str) -> str:
    return _DDL.sub(lambda match: f"{match[0]} ON CLUSTER '{cluster}'", statement, count=1)
