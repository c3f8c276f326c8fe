class SetupError(Exception):
    """A setting, file or service is not usable. The message says which, and is all a user sees."""
