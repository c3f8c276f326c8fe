"""Reads a variable that is on or off, without the import of a command-line library."""

import os


def switch(variable: str) -> bool | None:
    """None if it is not set. It takes the words that the commands' own flags take."""
    word = os.environ.get(variable, "").strip().lower()
    return word in ("1", "on", "t", "true", "y", "yes") if word else None
