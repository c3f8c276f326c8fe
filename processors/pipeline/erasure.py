"""Removes all that is stored of one tenant or conversation, from every table.

A table is covered by its columns, so a new one needs no change here. Rows go by `key`, else by
`sighting`, and else by whichever of `request_id`, `tenant`, `conversation_id` and `conversation`
the table has, plain or nested.
"""

from collections import defaultdict
from typing import Literal

from prefixwatch.core.errors import SetupError
from prefixwatch.processors.pipeline.rollup import sum_buckets
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.schema import tables

Kind = Literal["tenant", "conversation"]
Columns = dict[str, str]
"""The type of each column."""

_PASSES = 2
"""The second removes what an analysis that was under way wrote after the first."""


def erase(database: Database, kind: Kind, name: str) -> int:
    """Returns how many requests were erased. If it is interrupted, running it again finishes."""
    if not name:
        raise SetupError(f"The {kind} to erase must not be empty.")
    _require_room(database)
    # ClickHouse keeps the text of each deletion, so the name goes into them only as a hash.
    [(digest,)] = database.tuples("SELECT sipHash64({name:String})", name=name)
    erasure = _Erasure(database, kind, digest)
    for _ in range(_PASSES):
        database.catch_up()
        erasure.list_requests()
        database.catch_up()
        erasure.delete_listed()
    return erasure.finish()


class _Erasure:
    def __init__(self, database: Database, kind: Kind, digest: int) -> None:
        self._database, self._kind, self._digest = database, kind, digest
        self._id = digest ^ (kind == "tenant")
        self._listed = f"{database.name}.erasing WHERE erasure = {self._id}"
        self._tables: dict[str, Columns] = defaultdict(dict)
        names = [table.name for table in tables() if table.name != "erasing"]
        for table, column, type_ in database.tuples(f"""
            SELECT table, name, type FROM system.columns
            WHERE database = currentDatabase() AND table IN {names}
            ORDER BY table != 'exchanges', table != 'links', table
        """):
            self._tables[table][column] = type_

    def list_requests(self) -> None:
        """A request has the name in only some of its sightings, and a stand-in has none."""
        for table, columns in self._tables.items():
            if "key" in columns and (named := self._named(columns)):
                self._list("key", f"{table} WHERE {' OR '.join(named)}")
        listed = f"key IN (SELECT key FROM {self._listed})"
        self._database.catch_up()
        self._list("key, sighting, time, conversation", f"usage WHERE {listed}")
        self._list(
            "key, sighting, time, conversation, request_id",
            f"""exchanges WHERE {listed} OR operation = 'stand_in' AND conversation IN (
                SELECT conversation FROM exchanges WHERE {listed} AND conversation != 0
            )""",
        )

    def delete_listed(self) -> None:
        """Spans go first, so that no analysis can bring back what is deleted after them."""
        for table, columns in self._tables.items():
            if table != "usage_buckets":
                self._delete(table, " OR ".join(self._conditions(columns)) or "false")
        # A bucket also holds other people's sums, so it is computed again before it is deleted.
        buckets = f"SELECT DISTINCT toStartOfFiveMinutes(time) FROM {self._listed} AND time > 0"
        starts, began = self._database.tuples(buckets), self._database.now()
        self._database.catch_up()
        sum_buckets(self._database, [int(start.timestamp()) for (start,) in starts])
        older = f"as_of < fromUnixTimestamp64Micro({began})"
        self._delete("usage_buckets", f"time IN ({buckets}) AND {older}")

    def finish(self) -> int:
        [(requests,)] = self._database.tuples(f"SELECT uniqExact(key) FROM {self._listed}")
        self._delete("erasing", f"erasure = {self._id}")
        self._database.catch_up()
        return int(requests)

    def _conditions(self, columns: Columns) -> list[str]:
        if "key" in columns:
            return [f"key IN (SELECT key FROM {self._listed})"]
        if "sighting" in columns:
            sighting = "conversation, time, sighting"
            return [f"({sighting}) IN (SELECT {sighting} FROM {self._listed})"]
        listed = f"(SELECT request_id FROM {self._listed} AND request_id != '')"
        return self._named(columns) + [
            _any(column, type_, f"{{}} IN {listed}")
            for column, type_ in columns.items()
            if column.rpartition(".")[2] == "request_id"
        ]

    def _named(self, columns: Columns) -> list[str]:
        """A conversation is named by the caller's id, or by its number in hex."""
        wanted = ("tenant",) if self._kind == "tenant" else ("conversation_id", "conversation")
        conditions = []
        for column, type_ in columns.items():
            if column.rpartition(".")[2] in wanted:
                text = "{}" if "String" in type_ else "lower(hex({}))"
                conditions.append(_any(column, type_, f"sipHash64({text}) = {self._digest}"))
        return conditions

    def _list(self, columns: str, rows: str) -> None:
        self._database.command(
            f"INSERT INTO erasing (erasure, {columns}) SELECT {self._id}, {columns} FROM {rows}"
        )

    def _delete(self, table: str, condition: str) -> None:
        """Unlike DELETE FROM, which only hides rows, this rewrites the files that hold them."""
        if self._database.tuples(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1"):
            self._database.command(
                f"ALTER TABLE {table} DELETE WHERE {condition} "
                "SETTINGS mutations_sync = 2, allow_nondeterministic_mutations = 1"
            )


def _any(column: str, type_: str, test: str) -> str:
    if type_.startswith("Array"):
        return f"arrayExists(item -> {test.format('item')}, `{column}`)"
    return test.format(column)


def _require_room(database: Database) -> None:
    """ClickHouse would wait for ever for the room to rewrite a part."""
    found = database.system_tuples(
        "SELECT max(bytes_on_disk) FROM system.parts WHERE active AND database = currentDatabase()"
    )
    disk, needed = database.space(), int(found[0][0] * 1.2) if found else 0
    if disk.total and disk.free < needed:
        raise SetupError(
            f"Erasing needs {(needed >> 20) + 1:,} MiB of free disk, to rewrite the largest part."
        )
