"""Backup, restore and erase, on a database or through the `serve` that holds it.

What opens a database is imported only then, since asking a server needs only the plain install.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, Literal
from urllib.parse import urlencode

import urllib3

from prefixwatch.core.backup_file import read_manifest
from prefixwatch.core.errors import SetupError
from prefixwatch.sources.remote import CONNECT_SECONDS, Remote
from prefixwatch.sources.source import Source
from prefixwatch.sources.storage import finish_leftovers


def back_up(source: Source, path: Path) -> int:
    """Returns how many spans it holds. An older file is replaced only by a whole new one."""
    try:
        with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
            try:
                _write_backup(source, file.file)
                file.flush()
                os.fsync(file.fileno())
                spans = _spans(read_manifest(Path(file.name)))
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from error
    return spans


def restore(source: Source, path: Path) -> int:
    """Returns how many spans the backup holds."""
    manifest = read_manifest(path)
    if remote := source.remote():
        with path.open("rb") as file, _ask(remote, "PUT", "/api/restore", file):
            return _spans(manifest)
    from prefixwatch.processors.pipeline import backups
    from prefixwatch.processors.pipeline.pricing import follow_prices

    with source.storage.open_as_it_is(create_for_days=manifest["retention_days"]) as database:
        backups.restore(database, path)
        follow_prices(database)
        finish_leftovers(database)
    return _spans(manifest)


def erase(source: Source, kind: Literal["tenant", "conversation"], name: str) -> int:
    """Returns how many requests were erased."""
    if remote := source.remote():
        with _ask(remote, "PUT", f"/api/erase?{urlencode([(str(kind), name)])}") as response:
            return int(response.json()["requests"])
    from prefixwatch.processors.pipeline import erasure

    with source.storage.open_as_it_is() as database:
        return erasure.erase(database, kind, name)


def _write_backup(source: Source, file: IO[bytes]) -> None:
    if remote := source.remote():
        with _ask(remote, "GET", "/api/backup") as response:
            shutil.copyfileobj(response, file)
        return
    from prefixwatch.processors.pipeline.backups import write_backup

    with source.storage.open_as_it_is() as database:
        write_backup(database, file)


def _spans(manifest: dict[str, Any]) -> int:
    return int(manifest["tables"]["exchanges"]["rows"])


@contextmanager
def _ask(
    remote: Remote, method: str, path: str, body: IO[bytes] | None = None
) -> Iterator[urllib3.BaseHTTPResponse]:
    """Unlike `Remote.call`, it streams both ways, and waits for as long as the work takes."""
    # This names a missing server or a wrong token before anything large is sent.
    remote.call("GET", "/api/status", {})
    headers = {name: value.decode("latin-1") for name, value in remote.headers.items()}
    if body:
        headers["Content-Length"] = str(os.fstat(body.fileno()).st_size)
    timeout = urllib3.Timeout(connect=60 if body else CONNECT_SECONDS, read=None)
    try:
        with urllib3.request(
            method,
            remote.url + path,
            body=body,
            headers=headers,
            preload_content=False,
            retries=False,
            timeout=timeout,
        ) as response:
            if response.status == 200:
                yield response
            elif response.headers.get("Content-Type", "").startswith("application/json"):
                raise SetupError(response.json()["error"])
            else:
                raise SetupError(f"{remote.url} answered {response.status}.")
    except urllib3.exceptions.HTTPError as error:
        raise SetupError(f"{remote.url} broke off. See its log, and run this again.") from error
