"""Tells the application's source files from those of its frameworks and other libraries."""

import csv
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from prefixwatch.collector.frameworks import FRAMEWORKS
from prefixwatch.core import settings

MAX_KNOWN_FILES = 20_000

_INSTALL_FOLDERS = ("site-packages", "dist-packages")
# Even a checkout of one of these is not the application.
_NEVER_APPLICATION = ("prefixwatch", "anthropic", "httpx", "httpx2", "botocore", "aiobotocore")


class SourceFile(NamedTuple):
    """Both fields are empty for a library that is not a framework."""

    application_path: str = ""
    """Relative to its import root, so that it shows no home folder."""
    framework: str = ""


known: dict[str, SourceFile] = {}
"""By `co_filename`. A walk of the stack looks here first."""

_LIBRARY = SourceFile()


def source_file(filename: str, module_globals: Mapping[str, Any]) -> SourceFile:
    if len(known) >= MAX_KNOWN_FILES:
        known.clear()
    found = known[filename] = _classify(filename, str(module_globals.get("__package__") or ""))
    return found


def _classify(filename: str, package: str) -> SourceFile:
    if filename.startswith("<"):
        return _LIBRARY
    path = Path(filename)
    root, relative = _split(path, package)
    top = relative.partition("/")[0].removesuffix(".py")
    if any(f"{package or top}.".startswith(f"{name}.") for name in _named_packages()):
        return SourceFile(relative)
    if package.partition(".")[0] in _NEVER_APPLICATION:
        return _LIBRARY
    if root.name in _INSTALL_FOLDERS:
        is_library = top not in _installed_from_source(root)
    elif path.is_relative_to(sysconfig.get_path("stdlib")) or _is_launcher(path):
        return _LIBRARY
    else:
        # `pip install --target` puts libraries beside the application, as on AWS Lambda.
        is_library = top in _installed(root) and top not in _installed_from_source(root)
    framework = _framework(relative)
    return SourceFile("", framework) if is_library else SourceFile(relative)


def _split(path: Path, package: str) -> tuple[Path, str]:
    """The import root, and the path under it."""
    parts = path.parts
    installed = [at for at, part in enumerate(parts) if part in _INSTALL_FOLDERS]
    start = installed[-1] + 1 if installed else len(parts) - 1
    if not installed:
        # Only folders that the package names are kept, whatever a loader has called the module.
        for name in reversed(package.split(".")):
            if start < 2 or parts[start - 1] != name:
                break
            start -= 1
    return Path(*parts[:start]), "/".join(parts[start:])


def _framework(relative: str) -> str:
    for framework in FRAMEWORKS:
        if relative.startswith(tuple(f"{package}/" for package in framework.packages)):
            return framework.name
    return ""


def _is_launcher(path: Path) -> bool:
    """Such as `bin/gunicorn`."""
    return path.parent in (Path(sysconfig.get_path("scripts")), Path(sys.executable).parent)


def _named_packages() -> list[str]:
    return (settings.read("APP_PACKAGES") or "").replace(",", " ").split()


@cache
def _installed(root: Path) -> frozenset[str]:
    return _top_level_names(root.glob("*.dist-info"))


@cache
def _installed_from_source(root: Path) -> frozenset[str]:
    """An installer leaves this file for what came from a folder, a file or Git, not an index."""
    records = (marker.parent for marker in root.glob("*.dist-info/direct_url.json"))
    names = _top_level_names(record for record in records if not _is_from_conda(record))
    return frozenset(name for name in names if not _framework(f"{name}/"))


def _is_from_conda(dist_info: Path) -> bool:
    """conda builds each of its packages from a folder, and leaves that mark in place."""
    with suppress(OSError):
        return (dist_info / "INSTALLER").read_bytes().startswith(b"conda")
    return False


def _top_level_names(dist_infos: Iterable[Path]) -> frozenset[str]:
    names: set[str] = set()
    with suppress(OSError):
        for dist_info in dist_infos:
            with suppress(OSError), (dist_info / "RECORD").open(errors="replace") as record:
                rows = filter(None, csv.reader(record))
                names.update(row[0].partition("/")[0].removesuffix(".py") for row in rows)
    return frozenset(names)
