import os
from pathlib import Path

import pytest

pytest_plugins = [
    "pytester",
    "tests.support.grafana.schemas",
    "tests.support.hooked",
    "tests.support.server",
    "tests.support.simulated",
    "tests.support.money",
]


@pytest.fixture(scope="session")
def test_data():
    """The folder that holds `recordings/` and `grafana-schemas/`."""
    folder = os.environ.get("PREFIXWATCH_TEST_DATA")
    if not folder:
        pytest.skip("PREFIXWATCH_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def recordings(test_data):
    return test_data / "recordings"
