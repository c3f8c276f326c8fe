"""Which database a command uses: the one in a data folder, or a ClickHouse server.

Every command names one, but most only ask a server. So what opens it is imported when it does.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from prefixwatch.core.errors import SetupError

if TYPE_CHECKING:
    from prefixwatch.processors.store.database import Database


@dataclass(frozen=True)
class Storage:
    data: Path | None = None
    clickhouse: str | None = field(default=None, repr=False)
    database: str | None = None

    @property
    def name(self) -> str:
        """Safe to show."""
        return "ClickHouse" if self.clickhouse else str(self.folder)

    @property
    def folder(self) -> Path:
        return self.data or user_data_path("prefixwatch") / "data"

    @property
    def has_folder(self) -> bool:
        return (self.folder / "clickhouse").is_dir()

    @property
    def address_file(self) -> Path:
        """Where a `serve` that holds the folder leaves its URL for other commands."""
        return self.folder / "serving"

    def served_at(self) -> str | None:
        with suppress(OSError):
            return self.address_file.read_text()
        return None

    def is_locked(self) -> bool:
        import fcntl

        with suppress(OSError), (self.folder / "lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def open(self) -> "AbstractContextManager[Database]":
        from prefixwatch.processors.store.database import DEFAULT_DATABASE, open_folder, open_server

        if self.clickhouse:
            return open_server(self.clickhouse, self.database)
        return open_folder(self.folder, self.database or DEFAULT_DATABASE)

    @contextmanager
    def open_for_processing(self, retention_days: int | None = None) -> "Iterator[Database]":
        """Migrated, at today's prices, and with the analysis's settings checked."""
        import genai_prices.data  # noqa: F401 - slow, and the first alert should not wait for it

        from prefixwatch.processors.analysis.lookup.model_rules import load_rules
        from prefixwatch.processors.pipeline.reprice import reprice
        from prefixwatch.processors.prices.price_file import price_file
        from prefixwatch.processors.store.schema import migrate

        load_rules()
        price_file()
        with ExitStack() as stack:
            with naming_database_errors():
                database = stack.enter_context(self.open())
                migrate(database, retention_days)
                reprice(database)
            yield database


@contextmanager
def naming_database_errors() -> Iterator[None]:
    from prefixwatch.processors.store.database import DATABASE_ERRORS

    try:
        yield
    except DATABASE_ERRORS as error:
        raise SetupError(f"Cannot use ClickHouse: {error}") from error
