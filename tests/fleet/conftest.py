from tests.support.fleet import broker, front, kafka, shared_storage  # noqa: F401
