"""How long the application may be kept waiting for the collector."""

import time
from contextlib import suppress
from hashlib import blake2s

from prefixwatch.collector.export.state import state_folder

WAIT_SECONDS = 2.0
PROVEN_WAIT_SECONDS = 5.0
"""At the end of a process, for a collector that has taken its spans before."""
LAST_CHANCE_SECONDS = 0.2
NOTE_SECONDS = 30


class Patience:
    """After one wait in vain, there are no more until the collector has promptly taken an export.

    A job queue may give each call a new process, so such a wait is also noted in an empty file,
    which this user's other processes heed for a while.
    """

    def __init__(self, destination: str) -> None:
        name = blake2s(destination.encode(errors="replace"), digest_size=8).hexdigest()
        self._note = state_folder() / f"waited-for-{name}"
        self._proven = self._spent = False

    def for_a_call(self) -> float:
        return 0 if self._is_spent() else WAIT_SECONDS

    def for_the_end(self) -> float:
        if self._is_spent():
            return LAST_CHANCE_SECONDS
        return PROVEN_WAIT_SECONDS if self._proven else WAIT_SECONDS

    def waited_in_vain(self, seconds: float) -> None:
        if seconds >= WAIT_SECONDS / 2:
            with suppress(OSError):
                self._note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._note.touch()
        self._spent = True

    def export_taken(self, seconds: float) -> None:
        if seconds < WAIT_SECONDS and (self._spent or not self._proven):
            self._proven, self._spent = True, False
            with suppress(OSError):
                self._note.unlink()

    def _is_spent(self) -> bool:
        if not (self._spent or self._proven):
            with suppress(OSError):
                return 0 <= time.time() - self._note.stat().st_mtime < NOTE_SECONDS
        return self._spent
