"""The connection to ClickHouse: embedded in a data folder, or a server."""

import fcntl
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import clickhouse_connect
import msgspec
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from prefixwatch.core.errors import SetupError

DEFAULT_DATABASE = "prefixwatch"
DATABASE_ERRORS = (ClickHouseError, OSError)
"""What any call may raise. chDB takes inserts through a temporary file."""

# Compiling holds up the fourth run of a query by more than later runs gain.
_NO_JIT = dict.fromkeys(
    ("compile_expressions", "compile_aggregate_expressions", "compile_sort_description"), "0"
)


class FolderInUse(SetupError):
    pass


class Database:
    """Safe to use from any thread. Queries name tables without their database."""

    def __init__(self, connect: Callable[..., Client], name: str, embedded: bool) -> None:
        self.name = checked_name(name)
        self.embedded = embedded
        """No other process can write to it."""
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

    def command(self, sql: str, **parameters: Any) -> None:
        with self.client() as client:
            client.command(sql, parameters)

    def insert(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """Durable once it returns. A column that a row leaves out gets its default."""
        if lines := msgspec.json.Encoder().encode_lines(list(rows)):
            settings = {"async_insert": 0, "input_format_parallel_parsing": 0}
            with self.client() as client:
                client.raw_insert(table, None, lines, settings, "JSONEachRow")

    def now(self) -> int:
        """Microseconds on ClickHouse's clock, the one that all processors share."""
        if self.embedded:
            return time.time_ns() // 1000
        return int(self.tuples("SELECT toUnixTimestamp64Micro(now64(6))")[0][0])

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
        (folder / "schemas").mkdir(exist_ok=True)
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
        connect = partial(
            clickhouse_connect.get_client,
            interface="chdb",
            path=str(folder / "clickhouse"),
            chdb_options={"format_schema_path": str(folder.resolve() / "schemas"), **_NO_JIT},
            tz_mode="aware",
        )
        # The engine stops with its last client, so one is held throughout.
        with closing(connect()), closing(Database(connect, name, embedded=True)) as database:
            yield database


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
    connect = partial(
        clickhouse_connect.get_client,
        dsn=parts._replace(path="").geturl(),
        interface=parts.scheme,
        autogenerate_session_id=False,
        connect_timeout=5,
        send_receive_timeout=120,
        tz_mode="aware",
    )
    # It warns of each failed attempt, and raises too.
    logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)
    name = name or parts.path.strip("/") or DEFAULT_DATABASE
    with closing(Database(connect, name, embedded=False)) as database:
        yield database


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
