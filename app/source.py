"""Answers an API call from a running `serve`, a data folder or a ClickHouse server."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from prefixwatch.api import ENDPOINTS, UPDATES, ApiError
from prefixwatch.core.errors import SetupError
from prefixwatch.processors.pipeline import Pipeline
from prefixwatch.processors.prices import price_file
from prefixwatch.processors.store.database import FolderInUse
from prefixwatch.processors.store.heartbeats import abandoned
from prefixwatch.processors.store.reprice import reprice
from prefixwatch.processors.store.schema import applied_migrations, migrate
from prefixwatch.storage import Storage, naming_database_errors

LOCAL_SERVER = "http://127.0.0.1:4318"
FOLDER_WAIT_SECONDS = 10
"""For another command to finish with the folder, or for a `serve` to start or stop."""


@dataclass(frozen=True)
class Source:
    storage: Storage
    server: str | None = None
    token: str | None = field(default=None, repr=False)

    def get(self, path: str, **parameters: str | None) -> Any:
        """`path` is a key of ENDPOINTS. The answer is plain JSON data, whichever way it came."""
        return self._call("GET", path, parameters)

    def put(self, path: str, parameters: Mapping[str, str | None]) -> Any:
        """`path` is a key of UPDATES."""
        return self._call("PUT", path, parameters)

    def _call(self, method: str, path: str, parameters: Mapping[str, str | None]) -> Any:
        given = {name: value for name, value in parameters.items() if value is not None}
        if self.server:
            return self._ask(self.server, method, path, given)
        if self.storage.clickhouse:
            return self._read(method, path, given)
        if not (self.storage.folder / "clickhouse").is_dir():
            if self.storage.data:
                raise SetupError(
                    f"{self.storage.data} is not a data folder of `prefixwatch serve`."
                )
            return self._ask(LOCAL_SERVER, method, path, given)
        deadline = time.monotonic() + FOLDER_WAIT_SECONDS
        while True:
            try:
                return self._read(method, path, given)
            except FolderInUse:
                if self.storage.address_file.exists():
                    return self._ask(self.storage.address_file.read_text(), method, path, given)
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _read(self, method: str, path: str, parameters: dict[str, str]) -> Any:
        with naming_database_errors(), self.storage.open() as database:
            if not applied_migrations(database):
                raise SetupError(f"prefixwatch has stored nothing in database {database.name}.")
            if database.embedded:
                # A `serve` that was killed leaves its address, and spans that it had not analysed.
                self.storage.address_file.unlink(missing_ok=True)
                migrate(database)
                if os.environ.get(price_file.VARIABLE):
                    reprice(database)
                if abandoned(database, writer=0, silent_seconds=0):
                    with Pipeline(database) as pipeline:
                        pipeline.settle()
            try:
                answer = (UPDATES if method == "PUT" else ENDPOINTS)[path](database, parameters)
            except ApiError as error:
                raise SetupError(str(error)) from error
            return msgspec.json.decode(msgspec.json.encode(answer))

    def _ask(self, server: str, method: str, path: str, parameters: dict[str, str]) -> Any:
        query = {name: value for name, value in parameters.items() if f"{{{name}}}" not in path}
        path = path.format_map({name: quote(value, safe="") for name, value in parameters.items()})
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        try:
            response = urllib3.request(
                method,
                f"{server.rstrip('/')}{path}?{urlencode(query)}",
                headers=headers,
                retries=False,
                timeout=60,
            )
        except urllib3.exceptions.HTTPError as error:
            raise SetupError(
                f"No `prefixwatch serve` answers at {server}. Start one, or name the place to "
                "read with --server, --data or --clickhouse."
            ) from error
        if response.status in (401, 403):
            raise SetupError(f"Set PREFIXWATCH_TOKEN to the token of the server at {server}.")
        if not response.headers.get("Content-Type", "").startswith("application/json"):
            raise SetupError(f"{server} answered {response.status}. Is it `prefixwatch serve`?")
        answer = response.json()
        if response.status != 200:
            raise SetupError(answer.get("error", f"{server} answered {response.status}."))
        return answer
