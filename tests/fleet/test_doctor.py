from prefixwatch.serving.collecting import run_collector
from prefixwatch.serving.server import run_server
from tests.support.doctor import doctor
from tests.support.fleet import environment, produce, uncommitted
from tests.support.server import eventually


def test_it_finds_where_a_fleet_is_broken(kafka, shared_storage):
    env = environment(kafka, shared_storage)
    with shared_storage.open_for_processing(), run_collector(kafka) as url:
        report = doctor(url, "--wait", "0", "--kafka-topic", "misspelt", code=1, env=env)
        assert "fail kafka there is no topic misspelt" in report
        report = doctor(url, "--wait", "0", code=1, env=env)
        for line in ("has no reader", "did not arrive", "fail processor none is running"):
            assert line in report

        produce(kafka, b"not otlp")
        with run_server(shared_storage, kafka=kafka, receive=False):
            eventually(lambda: not uncommitted(kafka))
            report = doctor(url, code=0, env=env)
    assert "12 partitions; readers: 1" in report
    assert "dead letters: 1. The first: the body is not a protobuf" in report
    assert "ok database the test span arrived" in report
