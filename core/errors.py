class SetupError(Exception):
    """A setting, file or service is not usable. The message says which, and is all a user sees."""


class BadRequest(ValueError):
    """A question or an action cannot be taken as asked. The message is written for the user."""
