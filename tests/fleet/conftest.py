from tests.support.fleet import broker, front, kafka, oldest_broker, shared_storage  # noqa: F401
