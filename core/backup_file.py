"""Checks a backup file, which needs none of the server's libraries."""

import json
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from prefixwatch.core.errors import SetupError

MANIFEST = "prefixwatch.json"


def read_manifest(path: Path) -> dict[str, Any]:
    """Reads the whole file, and raises SetupError unless every checksum is right."""
    try:
        with ZipFile(path) as archive:
            manifest: dict[str, Any] = json.loads(archive.read(MANIFEST))
            pieces = {name for table in manifest["tables"].values() for name in table["pieces"]}
            if harmed := archive.testzip() or min(pieces - set(archive.namelist()), default=""):
                raise SetupError(f"The backup is damaged, in {harmed}.")
            return {name: manifest[name] for name in ("migrations", "retention_days", "tables")}
    except OSError as error:
        raise SetupError(f"Cannot read the backup: {error}") from error
    except (BadZipFile, KeyError, TypeError, ValueError, AttributeError) as error:
        raise SetupError("The file is not a whole backup made by `prefixwatch backup`.") from error
