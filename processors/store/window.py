"""A stretch of time in which spans were stored: the unit of the pipeline's work."""

from typing import NamedTuple


class Window(NamedTuple):
    """What one processor, or with None any, stored between two times, both included."""

    writer: int | None
    since: int
    until: int

    @property
    def sql(self) -> str:
        """A condition on `exchanges`."""
        mine = "" if self.writer is None else f" AND writer = {self.writer}"
        return (
            f"received >= fromUnixTimestamp64Micro({self.since}, 'UTC') "
            f"AND received <= fromUnixTimestamp64Micro({self.until}, 'UTC'){mine}"
        )

    def join(self, other: "Window | None") -> "Window":
        other = other or self
        return Window(self.writer, min(self.since, other.since), max(self.until, other.until))

    def after(self, done: "Window") -> "Window":
        """What is left of a window that has grown since `done` was taken from it."""
        return self._replace(since=done.until + 1) if self.since == done.since else self
