"""Answers an API call from the database, with no server."""

from collections.abc import Mapping
from typing import Any

import msgspec

from prefixwatch.api.endpoints import ENDPOINTS
from prefixwatch.processors.pipeline.replays import Replays
from prefixwatch.sources.storage import Storage


def call(storage: Storage, method: str, path: str, parameters: Mapping[str, str]) -> Any:
    with storage.open_as_it_is() as database:
        if database.embedded and path == "/api/report":
            Replays(database).catch_up(10)  # No processor is running, which would do this.
        answer = ENDPOINTS[method, path](database, parameters)
        return msgspec.json.decode(msgspec.json.encode(answer))
