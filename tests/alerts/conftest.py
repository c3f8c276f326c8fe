import pytest

from prefixwatch.sources.storage import Storage

_TABLES = (
    *("findings", "openings", "heartbeats", "usage_buckets", "service_hours", "resolutions"),
    *("snoozes", "notifications", "notified_until", "contact_states"),
)


@pytest.fixture(scope="module")
def module_database(tmp_path_factory):
    with Storage(tmp_path_factory.mktemp("data")).open_for_processing() as database:
        yield database


@pytest.fixture
def emptied(module_database):
    """A database with nothing that alerts read, for a fraction of the cost of a new one."""
    for table in _TABLES:
        module_database.command(f"TRUNCATE TABLE {table}")
    return module_database
