"""Which database a command uses: the one in a data folder, or a ClickHouse server."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from prefixwatch.core.errors import SetupError
from prefixwatch.processors.analysis.model_rules import load_rules
from prefixwatch.processors.prices.price_file import price_file
from prefixwatch.processors.store.database import (
    DATABASE_ERRORS,
    DEFAULT_DATABASE,
    Database,
    open_folder,
    open_server,
)
from prefixwatch.processors.store.reprice import reprice
from prefixwatch.processors.store.schema import migrate


@dataclass(frozen=True)
class Storage:
    data: Path | None = None
    clickhouse: str | None = field(default=None, repr=False)
    database: str | None = None

    @property
    def folder(self) -> Path:
        return self.data or user_data_path("prefixwatch") / "data"

    @property
    def address_file(self) -> Path:
        """Where a `serve` that holds the folder leaves its URL for other commands."""
        return self.folder / "serving"

    def open(self) -> AbstractContextManager[Database]:
        if self.clickhouse:
            return open_server(self.clickhouse, self.database)
        return open_folder(self.folder, self.database or DEFAULT_DATABASE)

    @contextmanager
    def open_for_processing(self, retention_days: int | None = None) -> Iterator[Database]:
        """Migrated, at today's prices, and with the analysis's settings checked."""
        load_rules()
        price_file()
        import genai_prices.data  # noqa: F401 - slow, and the first alert should not wait for it

        with ExitStack() as stack:
            with naming_database_errors():
                database = stack.enter_context(self.open())
                migrate(database, retention_days)
                reprice(database)
            yield database


@contextmanager
def naming_database_errors() -> Iterator[None]:
    try:
        yield
    except DATABASE_ERRORS as error:
        raise SetupError(f"Cannot use ClickHouse: {error}") from error
