"""The JSON API: its answers, its routes, and the two ways in which a command calls it."""

from prefixwatch.core.errors import SetupError

MAX_PAGE = 1000


class ApiError(SetupError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
