import os
import shutil

import pytest


def need(*programs):
    """Skips where one is missing. CI has it fail instead, since a skip would hide the tests."""
    if missing := [program for program in programs if not shutil.which(program)]:
        stop = pytest.fail if os.environ.get("PREFIXWATCH_TEST_STRICT") else pytest.skip
        stop(f"needs {', '.join(missing)}")
