import threading
from contextlib import closing
from dataclasses import replace

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from prefixwatch.core.errors import SetupError
from prefixwatch.core.server import kafka as kafka_settings
from prefixwatch.serving.collecting import run_collector
from prefixwatch.serving.server import run_server
from tests.support.fleet import carries_spans, environment, produce, run, uncommitted
from tests.support.kafka.broker import LIMITED_USER, PASSWORD, USER, free_port
from tests.support.server import eventually


@pytest.fixture
def secured(broker, kafka):
    def settings(listener, **changes):
        login = {"user": USER, "password": PASSWORD} if "SASL" in listener else {}
        trust = {"ca": broker.cert} if "SSL" in listener else {"tls": False}
        identity = {"cert": broker.cert, "key": broker.key} if listener == "SSL" else {}
        return replace(
            kafka, brokers=broker.addresses[listener], **login | trust | identity | changes
        )

    return settings


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("SSL", "PLAIN"),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
    ],
)
def test_spans_cross_a_secured_broker(secured, storage, simulator, listener, mechanism):
    assert carries_spans(secured(listener, mechanism=mechanism), storage, simulator)


def test_the_documented_acls_are_enough(kafka, secured, storage, simulator):
    limited = secured("SASL_SSL", user=LIMITED_USER)
    kafka.prepare_topic(kafka.topic)
    kafka.prepare_topic(kafka.dead_letters)
    with pytest.raises(SetupError, match="denies access"), run_collector(limited):
        pass
    grants = [
        (ResourceType.TOPIC, kafka.topic, ACLOperation.WRITE),
        (ResourceType.TOPIC, kafka.topic, ACLOperation.READ),
        (ResourceType.TOPIC, kafka.dead_letters, ACLOperation.WRITE),
        (ResourceType.GROUP, kafka.group, ACLOperation.READ),
    ]
    user, allow = f"User:{LIMITED_USER}", ACLPermissionType.ALLOW
    with closing(kafka.admin()) as admin:
        admin.create_acls(
            [ACL(user, "*", may, allow, ResourcePattern(kind, name)) for kind, name, may in grants]
        )
    produce(kafka, b"not otlp")
    assert carries_spans(limited, storage, simulator)
    with run_server(storage, kafka=limited):
        eventually(lambda: not uncommitted(kafka))


def test_a_wrong_password_is_named_and_never_printed(secured):
    result = run(
        "collect", "--listen", ":0", env=environment(secured("SASL_SSL", password="hunter2"))
    )
    assert result.returncode == 2
    assert "refused the login of 'watcher'" in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("listener", "changes", "message"),
    [
        ("SASL_SSL", {"ca": None}, "certificate verify failed"),
        ("SASL_SSL", {"ca": __file__}, "PEM files"),
        ("SASL_PLAINTEXT", {"tls": None}, "--kafka-tls"),
        ("SSL", {"cert": None}, "Cannot use Kafka"),
    ],
)
def test_tls_is_checked_and_is_the_default_for_a_login(
    secured, monkeypatch, listener, changes, message
):
    monkeypatch.setattr(kafka_settings, "CONNECT_SECONDS", 2)
    with pytest.raises(SetupError, match=message), run_collector(secured(listener, **changes)):
        pass


def test_failing_to_connect_leaves_no_thread_behind(monkeypatch):
    monkeypatch.setattr(kafka_settings, "CONNECT_SECONDS", 1)
    nowhere, before = kafka_settings.Kafka(f"127.0.0.1:{free_port()}"), set(threading.enumerate())
    for connect in (nowhere.admin, nowhere.producer, lambda: nowhere.consumer(None)):
        with pytest.raises(SetupError, match="Cannot use Kafka at"), nowhere.naming_errors():
            connect()
    eventually(lambda: set(threading.enumerate()) <= before)
