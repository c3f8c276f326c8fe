"""Which database a command uses: the one in a data folder, or a ClickHouse server.

Every command names one, but most only ask a server. So what opens it is imported when it does.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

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
        from platformdirs import user_data_path

        try:
            return self.data or user_data_path("prefixwatch") / "data"
        except RuntimeError as error:
            raise SetupError("This user has no home folder. Name a folder with --data.") from error

    @property
    def has_folder(self) -> bool:
        try:
            return (self.folder / "clickhouse").is_dir()
        except SetupError:
            return False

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
        """For `serve` and `process` alone: it migrates, and puts their prices in force."""
        import genai_prices.data  # noqa: F401 - It is slow, and the first alert should not wait.

        from prefixwatch.core.models import load_rules
        from prefixwatch.processors.pipeline.startup import bring_up_to_date
        from prefixwatch.processors.prices.price_file import from_environment, use_prices

        load_rules()
        prices = from_environment()
        with ExitStack() as stack:
            stack.callback(use_prices, None)
            with naming_database_errors():
                database = stack.enter_context(self.open())
                bring_up_to_date(database, retention_days, prices)
            yield database

    @contextmanager
    def open_as_it_is(self, create_for_days: int | None = None) -> "Iterator[Database]":
        """For every other command: the schema and the prices are the database's own.

        With `create_for_days`, a database that does not exist yet is created with that retention.
        """
        import logging

        from prefixwatch.processors.pipeline.pricing import follow_prices
        from prefixwatch.processors.prices.price_file import (
            PriceFile,
            from_environment,
            price_file,
            use_prices,
        )
        from prefixwatch.processors.store.schema import (
            applied_migrations,
            migrate,
            require_migrated,
        )

        if not (create_for_days or self.clickhouse or self.has_folder):
            raise SetupError(f"{self.name} is not a data folder of `prefixwatch serve`.")
        with ExitStack() as stack, naming_database_errors(), self.open() as database:
            if create_for_days and not applied_migrations(database):
                migrate(database, create_for_days)
            else:
                require_migrated(database)
            stack.callback(use_prices, None)
            use_prices(PriceFile())
            follow_prices(database)
            if database.embedded:
                self.address_file.unlink(missing_ok=True)  # A `serve` that was killed leaves it.
            finish_leftovers(database)
            yield database
            if (own := from_environment()) and own != price_file():
                logging.getLogger(__name__).warning(
                    "The database's own prices were used, not those of PREFIXWATCH_PRICES. To put "
                    "yours in force, run `prefixwatch process --migrate`, or restart `serve`."
                )


def finish_leftovers(database: "Database") -> None:
    """Stores and analyses what a killed `serve` left in a folder. A server has its processors."""
    from prefixwatch.processors.pipeline.processor import Pipeline
    from prefixwatch.processors.store.heartbeats import abandoned
    from prefixwatch.processors.store.journal import Journal

    journal = database.journal_folder
    if journal and (Journal(journal).seal() or abandoned(database, writer=0, silent_seconds=0)):
        with Pipeline(database) as pipeline:
            pipeline.settle()


@contextmanager
def naming_database_errors() -> Iterator[None]:
    from prefixwatch.processors.store.damage import is_sign_of_damage
    from prefixwatch.processors.store.database import DATABASE_ERRORS, describe

    try:
        yield
    except DATABASE_ERRORS as error:
        advice = " A running `serve` or `process` sets damaged data aside." * is_sign_of_damage(
            error
        )
        raise SetupError(f"Cannot use ClickHouse: {describe(error)}{advice}") from error
