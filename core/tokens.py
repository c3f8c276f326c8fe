"""The server's two secrets. Neither has an option, because others can read a command line."""

import os

from prefixwatch.core.errors import SetupError

SENDING = "PREFIXWATCH_TOKEN"
"""What applications hold. It sends spans, and nothing else."""
ADMIN = "PREFIXWATCH_ADMIN_TOKEN"
"""It reads and changes what is stored."""


def read_token(variable: str) -> str | None:
    """Its value, without the line end that a secret's file gives it. Raises SetupError."""
    token = os.environ.get(variable, "").strip()
    # HTTP clients disagree on how to put any other character in a header.
    if not (token.isascii() and token.isprintable()):
        raise SetupError(
            f"{variable} may have only printable ASCII characters. "
            "`openssl rand -hex 24` makes a good one."
        )
    return token or None
