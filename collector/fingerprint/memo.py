"""A cache with a limit in bytes."""

from collections.abc import Hashable
from typing import Any


class Memo:
    """Two generations, so that a hit costs one dict lookup and what is in use outlives the rest.

    Races between threads can only lose an entry or miscount a few bytes.
    """

    def __init__(self, max_bytes: int) -> None:
        self._generation_bytes = max_bytes // 2
        self._bytes = 0
        self.recent: dict[Hashable, Any] = {}
        self.older: dict[Hashable, Any] = {}

    def get(self, key: Hashable) -> Any:
        """An older entry is not renewed: put it again to keep it."""
        return self.recent.get(key) or self.older.get(key)

    def put(self, key: Hashable, value: Any, size: int) -> None:
        self.put_all({key: value}, size)

    def put_all(self, entries: dict[Any, Any], size: int) -> None:
        if size > self._generation_bytes:
            return
        self._bytes += size
        if self._bytes > self._generation_bytes:
            self.older, self.recent, self._bytes = self.recent, {}, size
        self.recent.update(entries)
