from contextlib import ExitStack
from functools import cache

import pytest

from tests.integrations.hosting import host


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    """Starts a file of apps/ in an environment, the first time that it is asked for."""
    with ExitStack() as stack:

        @cache
        def start(module, environment="frameworks"):
            return stack.enter_context(host(environment, module, tmp_path_factory.mktemp(module)))

        yield start
