"""Where a command reads: a running `serve`, a data folder or a ClickHouse server."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from prefixwatch.core import settings
from prefixwatch.core.errors import SetupError
from prefixwatch.core.tokens import ADMIN, SENDING, read_token
from prefixwatch.sources.remote import Remote
from prefixwatch.sources.storage import Storage

LOCAL_SERVER = "http://127.0.0.1:4318"
FOLDER_WAIT_SECONDS = 10
"""For another command to finish with the folder, or for a `serve` to start or stop."""


@dataclass(frozen=True)
class Source:
    storage: Storage
    server: str | None = field(default=None, repr=False)
    token: str | None = field(default_factory=lambda: read_token(SENDING), repr=False)
    admin_token: str | None = field(default_factory=lambda: read_token(ADMIN), repr=False)

    def get(self, path: str, **parameters: str | None) -> Any:
        """`path` is one of ENDPOINTS. The answer is plain JSON data, whichever way it came."""
        return self._call("GET", path, parameters)

    def put(self, path: str, parameters: Mapping[str, str | None]) -> Any:
        return self._call("PUT", path, parameters)

    def remote(self) -> Remote | None:
        """The server to ask. With none, `storage` is to be opened."""
        if self.server:
            return self._remote_at(self.server)
        if self.storage.clickhouse:
            return None
        if not (self.storage.data or (self.storage.database and self.storage.has_folder)):
            # The default folder may be left from a trial, so where spans go now comes first.
            endpoint = self._remote_at(settings.read("ENDPOINT") or LOCAL_SERVER)
            if not (endpoint.is_local and self.storage.has_folder) or endpoint.is_serving():
                return endpoint
        deadline = time.monotonic() + FOLDER_WAIT_SECONDS
        while self.storage.is_locked() and time.monotonic() < deadline:
            if url := self.storage.served_at():
                return self._remote_at(url)
            time.sleep(0.05)
        return None

    def name(self) -> str:
        return remote.url if (remote := self.remote()) else self.storage.name

    def _remote_at(self, url: str) -> Remote:
        return Remote(url, self.token, self.admin_token)

    def _call(self, method: str, path: str, parameters: Mapping[str, str | None]) -> Any:
        given = {name: value for name, value in parameters.items() if value is not None}
        deadline = time.monotonic() + FOLDER_WAIT_SECONDS
        while not (remote := self.remote()):
            if not (self.storage.clickhouse or self.storage.has_folder):
                raise SetupError(
                    f"{self.storage.name} is not a data folder of `prefixwatch serve`."
                )
            # These take half a second to import, which asking a server does without.
            from prefixwatch.processors.store.database import FolderInUse
            from prefixwatch.sources import direct

            try:
                return direct.call(self.storage, method, path, given)
            except FolderInUse:
                if time.monotonic() > deadline:
                    raise
        return remote.call(method, path, given)
