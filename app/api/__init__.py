"""The JSON API. Start at endpoints.py, which routes.py serves over HTTP."""

from prefixwatch.core.errors import SetupError

MAX_PAGE = 1000


class ApiError(SetupError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
