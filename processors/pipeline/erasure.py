"""Removes all that is stored of one tenant or conversation, from every table.

A table is covered by its columns, so a new one needs no change here. Rows go by `key`, else by
`sighting`, and else by whichever of `request_id`, `tenant`, `conversation_id` and `conversation`
the table has, plain or nested.
"""

import time
from collections import defaultdict
from typing import Literal

from clickhouse_connect.driver.exceptions import DatabaseError

from prefixwatch.core.errors import SetupError
from prefixwatch.processors.pipeline.rollup import sum_buckets
from prefixwatch.processors.store.database import Database, chunks, integers
from prefixwatch.processors.store.schema import tables

Kind = Literal["tenant", "conversation"]
Columns = dict[str, str]
"""The type of each column."""

_REMOVAL_SECONDS = 360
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
        self._listed = f"erasing WHERE erasure = {self._id}"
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
        # Conversations that open alike share a number, which names only those that have no id.
        spared = f"""
            SELECT key FROM usage WHERE sipHash64(lower(hex(conversation))) = {self._digest}
                AND conversation_id != '' AND sipHash64(conversation_id) != {self._digest}
        """
        for table, columns in self._tables.items():
            if "key" in columns and (named := self._named(columns)):
                self._list("key", f"{table} WHERE ({' OR '.join(named)}) AND key NOT IN ({spared})")
        listed = f"key IN (SELECT key FROM {self._listed})"
        self._database.catch_up()
        self._list("key, sighting, time, conversation", f"usage WHERE {listed}")
        self._list(
            "key, sighting, time, conversation, request_id",
            f"""exchanges WHERE {listed} OR operation = 'stand_in' AND (conversation, span_id) IN (
                SELECT conversation, span_id FROM exchanges WHERE {listed}
            )""",
        )

    def delete_listed(self) -> None:
        """Spans go first, so that no analysis can bring back what is deleted after them."""
        for table, columns in self._tables.items():
            if table != "usage_buckets":
                self._delete(table, self._conditions(table, columns))
        # A bucket also holds other people's sums, so it is computed again before it is deleted.
        buckets = f"SELECT DISTINCT toUInt32(toStartOfFiveMinutes(time)) FROM {self._listed}"
        starts = [start for (start,) in self._database.tuples(f"{buckets} AND time > 0")]
        self._database.catch_up()
        older = f"as_of < fromUnixTimestamp64Micro({self._database.now()})"
        sum_buckets(self._database, starts)
        self._delete(
            "usage_buckets", [f"time IN {integers(some)} AND {older}" for some in chunks(starts)]
        )

    def finish(self) -> int:
        [(requests,)] = self._database.tuples(f"SELECT uniqExact(key) FROM {self._listed}")
        self._delete("erasing", [f"erasure = {self._id}"])
        self._await_removal_of_old_parts()
        self._database.catch_up()
        return int(requests)

    def _await_removal_of_old_parts(self) -> None:
        """They still hold the rows, and would stay in a folder that is closed now.

        Replicas remove theirs on their own schedule, within minutes.
        """
        query = """
            SELECT table, name, _state FROM system.parts
            WHERE database = currentDatabase() AND NOT active AND _state != 'Temporary'
                AND NOT match(engine, '^(Replicated|Shared)')
        """

        def old_parts() -> set[tuple[str, str]]:
            return {(table, name) for table, name, _ in self._database.system_tuples(query)}

        left, deadline = old_parts(), time.monotonic() + _REMOVAL_SECONDS
        while left := left & old_parts():
            if time.monotonic() > deadline:
                raise SetupError(
                    "The rows are deleted, but a running query or backup still holds files that "
                    "have them. Run this again when it has ended."
                )
            # This wakes the thread that removes them, which may otherwise sleep for five minutes.
            for table in {table for table, _ in left}:
                self._database.system_tuples(f"SYSTEM START CLEANUP {table}")
            time.sleep(0.2)

    def _conditions(self, table: str, columns: Columns) -> list[str]:
        """The values are spelled out, because a deletion cannot rely on reading another table."""
        if "key" in columns or "sighting" in columns:
            value = "key" if "key" in columns else "sipHash64(conversation, time, sighting)"
            return [f"{value} IN {some}" for some in self._among_listed(table, value, value)]
        conditions = self._named(columns)
        for column, type_ in columns.items():
            if column.rpartition(".")[2] == "request_id":
                each = f"arrayJoin(`{column}`)" if type_.startswith("Array") else column
                listed = "sipHash64(nullIf(request_id, ''))"
                conditions += [
                    _any(column, type_, f"sipHash64({{}}) IN {some}")
                    for some in self._among_listed(table, f"sipHash64({each})", listed)
                ]
        return conditions

    def _among_listed(self, table: str, value: str, listed: str) -> list[str]:
        """The table's values that are listed, as right sides of IN that fit in a query."""
        found = self._database.tuples(f"""
            SELECT DISTINCT {value} AS found FROM {table}
            WHERE found IN (SELECT {listed} FROM {self._listed})
        """)
        return [integers(each for (each,) in some) for some in chunks(found, 10_000)]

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

    def _delete(self, table: str, conditions: list[str]) -> None:
        """Unlike DELETE FROM, which only hides rows, this rewrites the files that hold them."""
        query = f"SELECT 1 FROM {table} WHERE {{}} LIMIT 1"
        conditions = [each for each in conditions if self._database.tuples(query.format(each))]
        try:
            for condition in conditions:
                # Only the last is waited for, so that ClickHouse can do many in one rewrite.
                wait = 2 if condition is conditions[-1] else 0
                self._database.command(
                    f"ALTER TABLE {table} DELETE WHERE {condition} SETTINGS mutations_sync = {wait}"
                )
        except DatabaseError:
            # ClickHouse would try a failing one for ever, and hold up the table's merges.
            self._database.command(f"""
                KILL MUTATION WHERE database = '{self._database.name}' AND table = '{table}'
                    AND command LIKE '%DELETE%' AND latest_fail_reason != ''
            """)
            raise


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
