"""Which files of a folder are read. None that may hold Claude's traffic is passed in silence."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from prefixwatch.collector.captures.formats import holds_claude_traffic
from prefixwatch.collector.captures.layouts.bedrock_log import LARGE_BODY

_ROTATED = r"([._-][\d_.T-]+)?"
_CAPTURE = re.compile(rf"\.(jsonl?|ndjson|har|ya?ml){_ROTATED}(\.gz)?$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zst|xz|bz2|lz4|zip|7z|tar|tgz|tar\.gz)$", re.IGNORECASE)
# Code and prose quote requests without being traffic, and media hold none.
_NOT_DATA = re.compile(
    r"\.(py[ci]?|ipynb|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|sh|md|rst|html?|css|lock|snap|ambr"
    r"|png|jpe?g|gif|svg|webp|pdf|mp[34]|wav|so)$",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(\d+)")


def files_in(top: str, on_error: Callable[[OSError], None]) -> list[str]:
    """In the order of their names, with 9 before 10, which may be all that tells their age."""
    found: list[str] = []
    visited = set()
    for folder, folders, names in os.walk(top, onerror=on_error, followlinks=True):
        if (real := Path(folder).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = [name for name in folders if name[0] != "." or name == ".claude-trace"]
        paths = [Path(folder, name) for name in names if name[0] != "."]
        found += [str(path) for path in paths if path.is_file() or _is_missing(path)]
    wanted = (name for name in found if not (_NOT_DATA.search(name) or LARGE_BODY.search(name)))
    return sorted(wanted, key=lambda name: _NUMBER.sub(lambda n: n[0].zfill(30), name))


def _is_missing(path: Path) -> bool:
    """A link to a capture that was not fetched. Opening it gives the error."""
    return bool(_CAPTURE.search(path.name)) and not path.exists()


def is_archive(name: str) -> bool:
    """What it holds cannot be seen, since only gzip is unpacked."""
    return bool(_ARCHIVE.search(name))


def may_hold_captures(name: str) -> bool:
    """Raises OSError."""
    if _CAPTURE.search(name):
        return True
    with Path(name).open("rb") as file:
        return holds_claude_traffic(file)
