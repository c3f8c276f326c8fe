"""Answers an API call from the database, with no server."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from prefixwatch.api.endpoints import ENDPOINTS
from prefixwatch.core.errors import SetupError
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.pipeline.reprice import reprice
from prefixwatch.processors.prices import price_file
from prefixwatch.processors.store.database import Database
from prefixwatch.processors.store.heartbeats import abandoned
from prefixwatch.processors.store.schema import applied_migrations, migrate
from prefixwatch.sources.storage import Storage, naming_database_errors


def call(storage: Storage, method: str, path: str, parameters: Mapping[str, str]) -> Any:
    with naming_database_errors(), storage.open() as database:
        if not applied_migrations(database):
            raise SetupError(f"prefixwatch has stored nothing in database {database.name}.")
        if database.embedded:
            storage.address_file.unlink(missing_ok=True)  # a `serve` that was killed leaves it
            _catch_up(database)
        answer = ENDPOINTS[method, path](database, parameters)
        return msgspec.json.decode(msgspec.json.encode(answer))


def _catch_up(database: Database) -> None:
    """Does what a `serve` would as it started, such as analysing what a killed one had left."""
    migrate(database)
    if os.environ.get(price_file.VARIABLE):
        reprice(database)
    if abandoned(database, writer=0, silent_seconds=0):
        with Pipeline(database) as pipeline:
            pipeline.settle()
