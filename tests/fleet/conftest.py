from tests.support.fleet import broker, clickhouse, kafka, shared_storage  # noqa: F401
