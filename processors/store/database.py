"""The connection to ClickHouse: embedded in a data folder, or a server."""

import fcntl
import logging
import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import clickhouse_connect
import msgspec
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, DatabaseError

from prefixwatch.core.errors import SetupError
from prefixwatch.processors.store import disk

DEFAULT_DATABASE = "prefixwatch"
DATABASE_ERRORS = (ClickHouseError, OSError)
"""What any call may raise. chDB takes inserts through a temporary file."""

PLAIN_INSERT = {
    "async_insert": 0,
    # A replicated table would otherwise skip rows that it has had before, even if since erased.
    "deduplicate_insert": "disable",
    # Duplicates are dealt with when rows are read, so looking for them here is wasted.
    "optimize_on_insert": 0,
}
OLDEST_VERSION = (26, 3)
MAX_LAG_SECONDS = 60

_ACCESS_DENIED = 497
_CONSISTENT = "select_sequential_consistency"
# A load balancer may send each read to any replica, so one that is fresh proves little.
_FRESH_READS = 12

_EMBEDDED = {
    # ClickHouse compiles a query on its fourth run, which takes longer than later runs gain.
    "compile_expressions": "0",
    "compile_aggregate_expressions": "0",
    "compile_sort_description": "0",
    # Measuring memory twenty times a second would take half the CPU of an idle engine.
    "memory_worker_period_ms": "500",
    # Each thread of a FINAL opens every column again, and a screen runs several queries at once.
    "max_final_threads": str(max((os.cpu_count() or 1) // 2, 1)),
}


class FolderInUse(SetupError):
    pass


class Database:
    """Safe to use from any thread. Queries name tables without their database."""

    def __init__(
        self,
        connect: Callable[..., Client],
        name: str,
        folder: Path | None = None,
        cluster: str | None = None,
    ) -> None:
        self.name = checked_name(name)
        self.folder, self.cluster = folder, cluster
        self.embedded = folder is not None
        """No other process can write to it, and every read sees every write before it."""
        self.journal_folder = folder / f"journal-{name}" if folder else None
        self.lag_seconds = 0.0
        """How far reads were behind writes at the last `catch_up`."""
        self.connect = connect
        self._idle: list[Client] = []
        self._opening = threading.Lock()

    @contextmanager
    def client(self) -> Iterator[Client]:
        try:
            client = self._idle.pop()
        except IndexError:
            with self._opening:
                client = self.connect(database=self.name)
        try:
            yield client
        finally:
            self._idle.append(client)

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        """Values go in as `{name:Type}`. Times come out with their time zone."""
        with self.client() as client:
            return list(client.query(sql, parameters).named_results())

    def tuples(self, sql: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        with self.client() as client:
            return client.query(sql, parameters).result_rows

    def system_tuples(self, sql: str) -> Sequence[Sequence[Any]]:
        """For a system table or command. It gives nothing to a user who lacks the right."""
        try:
            return self.tuples(sql)
        except DatabaseError as error:
            if error.code != _ACCESS_DENIED:
                raise
            return []

    def command(self, sql: str, **parameters: Any) -> None:
        with self.client() as client:
            client.command(sql, parameters)

    def insert(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """Durable once it returns. A column that a row leaves out gets its default."""
        if lines := msgspec.json.Encoder().encode_lines(list(rows)):
            settings = {**PLAIN_INSERT, "input_format_parallel_parsing": 0}
            with self.client() as client:
                client.raw_insert(table, None, lines, settings, "JSONEachRow")

    def now(self) -> int:
        """Microseconds on ClickHouse's clock, the one that all processors share."""
        if self.embedded:
            return time.time_ns() // 1000
        return int(self.tuples("SELECT toUnixTimestamp64Micro(now64(6))")[0][0])

    def catch_up(self) -> None:
        """Returns once reads see what was written before the call, whichever replica answers."""
        if self.embedded:
            return
        marker, fresh, lag = secrets.randbits(63), 0, 0.0
        self.insert("markers", [{"marker": marker}])
        began = time.monotonic()
        while fresh < _FRESH_READS:
            if self.tuples(f"SELECT 1 FROM markers WHERE marker = {marker}"):
                fresh += 1
                continue
            time.sleep(0.05)
            fresh, lag = 0, time.monotonic() - began
            if lag > MAX_LAG_SECONDS:
                raise TimeoutError(f"a replica of ClickHouse is over {MAX_LAG_SECONDS} s behind")
        self.lag_seconds = lag
        # Tables replicate apart from each other, so the others get some time to spare.
        time.sleep(lag / 2)

    def space(self) -> disk.Disk:
        if self.folder:
            return disk.disk_of(self.folder)
        found = self.system_tuples(
            "SELECT free_space, total_space FROM system.disks WHERE name = 'default'"
        )
        return disk.Disk(*found[0]) if found else disk.Disk()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


@contextmanager
def open_folder(folder: Path, name: str = DEFAULT_DATABASE) -> Iterator[Database]:
    """Creates the folder if need be. Raises FolderInUse if another process has it open."""
    if "?" in str(folder.resolve()):  # chDB would store the data in the path before it
        raise SetupError(f"Cannot use {folder} as the data folder: its path has a question mark.")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise SetupError(f"Cannot use {folder} as the data folder: {error.strerror}.") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise FolderInUse(
                f"The data folder {folder} is locked: another prefixwatch is using it. "
                "Stop that one, or choose another folder with --data."
            ) from error
        _prepare(folder)
        connect = partial(
            clickhouse_connect.get_client,
            interface="chdb",
            path=str(folder / "clickhouse"),
            chdb_options={"format_schema_path": str(folder.resolve() / "schemas"), **_EMBEDDED},
            tz_mode="aware",
        )
        # The engine stops with its last client, so one is held throughout.
        try:
            with closing(connect()) as held, closing(Database(connect, name, folder)) as database:
                _require_version(held)
                yield database
        finally:
            disk.keep_reserve(folder, leaving=0)


def _prepare(folder: Path) -> None:
    try:
        disk.release_reserve_if_needed(folder)
        if disk.disk_of(folder).free < disk.LEAST_BYTES:
            raise SetupError(
                f"The disk of {folder} is full. Free {disk.RESERVE_BYTES >> 20} MiB, and start "
                "again. Nothing has been changed."
            )
        # ClickHouse caches the protobuf schema here, and a power cut can leave that file empty.
        shutil.rmtree(folder / "schemas", ignore_errors=True)
        (folder / "schemas").mkdir(exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot use {folder} as the data folder: {error.strerror}.") from error
    disk.keep_reserve(folder)


@contextmanager
def open_server(url: str, name: str | None = None) -> Iterator[Database]:
    """`url` is http(s)://USER:PASSWORD@HOST:PORT/DATABASE. It connects on first use."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise SetupError(
            "The ClickHouse URL should be http(s)://USER:PASSWORD@HOST:PORT, with the HTTP port "
            "(8123, or 8443 for TLS) and with any special characters percent-encoded."
        )
    options = dict(parse_qsl(parts.query))
    cluster = checked_cluster(options.pop("cluster")) if "cluster" in options else None
    connect = partial(
        _connect_to_server,
        dsn=parts._replace(path="", query=urlencode(options)).geturl(),
        interface=parts.scheme,
        autogenerate_session_id=False,
        connect_timeout=5,
        send_receive_timeout=120,
        tz_mode="aware",
    )
    # It warns of each failed attempt, and raises too.
    logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)
    name = name or parts.path.strip("/") or DEFAULT_DATABASE
    with closing(Database(connect, name, cluster=cluster)) as database:
        yield database


def _connect_to_server(**options: Any) -> Client:
    client = clickhouse_connect.get_client(**options)
    _require_version(client)
    # On ClickHouse Cloud, this makes a read wait until its replica knows of every write.
    cloud, consistency = map(client.server_settings.get, ("cloud_mode", _CONSISTENT))
    if cloud and cloud.value == "1" and consistency and not consistency.readonly:
        client.set_client_setting(_CONSISTENT, 1)
    return client


def _require_version(client: Client) -> None:
    version = str(client.server_version)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
        client.close()
        raise SetupError(
            f"This is ClickHouse {version}, and prefixwatch needs "
            f"{'.'.join(map(str, OLDEST_VERSION))} or later."
        )


def describe(error: Exception) -> str:
    """ClickHouse's message, without the stack trace that some have."""
    return str(error).partition(", Stack trace")[0]


def checked_cluster(name: str) -> str:
    if not re.fullmatch(r"[\w{}.-]+", name, re.ASCII):
        raise SetupError(f"The cluster's name {name!r} may have only letters, digits and _-.{{}}")
    return name


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise SetupError(f"The database name {name!r} may have only letters, digits and _.")
    return name


def integers(values: Iterable[int]) -> str:
    """The right side of an IN. Long lists are too big to go as parameters, which travel in URLs."""
    return f"({','.join(map(str, map(int, values))) or 'NULL'})"


def chunks(values: Iterable[Any], size: int = 5000) -> Iterator[list[Any]]:
    """By default, as many as keep a query under ClickHouse's limit of 256 KiB."""
    items = list(values)
    return (items[start : start + size] for start in range(0, len(items), size))
