"""Where the processes of one user keep what they share."""

import os
from pathlib import Path

from platformdirs import user_state_path


def state_folder() -> Path:
    """A container's user may have no home. Nothing can then be read or written under this path."""
    try:
        return user_state_path("prefixwatch")
    except RuntimeError:
        return Path(os.devnull)
