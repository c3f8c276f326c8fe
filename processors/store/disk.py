"""Keeps the disk of a data folder from filling so far that the folder cannot be mended.

ClickHouse needs a little room even to delete data, and a change of schema on a full disk can leave
a table that never opens again. So spans are refused while some room is still left. Other programs
can fill the disk too, so a reserve file holds room that is given back when a command needs it.
"""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FLOOR_BYTES = 64 * 2**20
"""With less than this free, spans are refused."""
RESERVE_BYTES = 16 * 2**20
LEAST_BYTES = RESERVE_BYTES // 4
"""With less than this free, the folder is not opened at all."""


class Disk(NamedTuple):
    """In bytes. Both are 0 where they are not known."""

    free: int = 0
    total: int = 0

    @property
    def low(self) -> bool:
        """Under a tenth is free, which on a large disk must also be under 10 GiB."""
        return bool(self.total) and self.free < max(
            min(self.total // 10, 10 * 2**30), 2 * FLOOR_BYTES
        )


def disk_of(folder: Path) -> Disk:
    usage = shutil.disk_usage(folder)
    return Disk(usage.free, usage.total)


def has_room(folder: Path, size: int) -> bool:
    return disk_of(folder).free >= FLOOR_BYTES + size


def require_room(folder: Path, size: int) -> None:
    if not has_room(folder, size):
        raise OSError(
            errno.ENOSPC,
            f"The disk of {folder} is full. Free some space, or restart with a shorter "
            "--retention-days",
        )


def release_reserve_if_needed(folder: Path) -> None:
    if disk_of(folder).free < RESERVE_BYTES:
        (folder / "reserve").unlink(missing_ok=True)


def keep_reserve(folder: Path, leaving: int = FLOOR_BYTES) -> None:
    """Makes the reserve if it is missing, and if that leaves this many bytes free."""
    reserve = folder / "reserve"
    with suppress(OSError):
        if reserve.exists() and reserve.stat().st_size == RESERVE_BYTES:
            return
        if disk_of(folder).free >= RESERVE_BYTES + leaving:
            with reserve.open("wb") as file:
                if hasattr(os, "posix_fallocate"):  # macOS lacks it.
                    os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)
                else:
                    file.write(bytes(RESERVE_BYTES))
