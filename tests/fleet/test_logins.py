"""OAuth against Kafka's own validator, and MSK IAM against a front that checks its signature."""

import json
import os
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web

from prefixwatch.core.errors import SetupError
from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import serving
from prefixwatch.serving.collecting import run_collector
from tests.support.fleet import carries_spans
from tests.support.kafka.broker import USER, free_port
from tests.support.kafka.login_front import (
    AWS_KEY,
    AWS_REGION,
    AWS_SECRET,
    is_signed_for_msk,
    login_front,
)
from tests.support.server import eventually


def unsigned_token(seconds=600, scope="kafka"):
    claims = {"sub": USER, "scope": scope, "iat": time.time() - 1, "exp": time.time() + seconds}
    parts = (urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return "".join(part.decode().rstrip("=") + "." for part in parts)


def refusal(kafka):
    with pytest.raises(SetupError) as raised, run_collector(kafka):
        pass
    return str(raised.value)


@pytest.fixture
def issuer():
    state = SimpleNamespace(issued=0, seconds=600)

    async def issue(request):
        form = await request.post()
        login = "Basic " + b64encode(b"client:s%3Acret%2B").decode()
        if (request.headers["Authorization"], form["grant_type"]) != (login, "client_credentials"):
            return web.json_response({"error": "invalid_client"}, status=401)
        state.issued += 1
        token = unsigned_token(state.seconds, form["scope"])
        return web.json_response({"access_token": token, "expires_in": state.seconds})

    app = web.Application()
    app.router.add_post("/token", issue)
    with listen(Address.parse(":0"), None) as listener, serving(app, listener):
        state.url = f"{local_url(listener)}/token"
        yield state


@pytest.fixture
def bearer(broker, kafka):
    address = broker.addresses["SASL_SSL"]
    return lambda **more: replace(
        kafka, brokers=address, ca=broker.cert, mechanism="OAUTHBEARER", **more
    )


@pytest.fixture
def oauth(bearer, issuer):
    return bearer(oauth_url=issuer.url, oauth_scope="kafka", user="client", password="s:cret+")


def test_all_clients_share_one_token_of_the_client_credentials_grant(
    oauth, issuer, storage, simulator
):
    assert carries_spans(oauth, storage, simulator)
    assert issuer.issued == 1


def test_a_producer_outlives_its_tokens(oauth, issuer):
    issuer.seconds = 4
    oauth.prepare_topic(oauth.topic, partitions=1)
    with closing(oauth.producer()) as producer:
        eventually(lambda: producer.send(oauth.topic, b"").get(30) and issuer.issued >= 3, 90)


def test_each_way_that_oauth_fails_is_named(oauth):
    assert "answered 401 with 'invalid_client'" in refusal(replace(oauth, password="hunter2"))
    assert "refused the login of 'client'" in refusal(replace(oauth, oauth_scope="other"))
    assert "404 with no token" in refusal(replace(oauth, oauth_url=f"{oauth.oauth_url}s"))
    assert "does not answer" in refusal(replace(oauth, oauth_url=f"http://127.0.0.1:{free_port()}"))


def test_a_token_file_is_read_at_each_login(bearer, tmp_path):
    file = tmp_path / "token"
    kafka = bearer(token_file=str(file))
    assert "Cannot read" in refusal(kafka)
    file.write_text(unsigned_token(seconds=-60))
    assert "refused the login with OAUTHBEARER" in refusal(kafka)
    file.write_text(unsigned_token() + "\n")
    assert kafka.prepare_topic(kafka.topic)


def test_extensions_travel_with_the_token(broker, bearer, tmp_path):
    (file := tmp_path / "token").write_text("abc")
    kafka = bearer(token_file=str(file), oauth_extensions=("logicalCluster=lkc-1",))
    with login_front(broker, lambda _: False) as offered:
        refusal(replace(kafka, brokers=broker.front_address))
    assert offered == [b"n,,\x01auth=Bearer abc\x01logicalCluster=lkc-1\x01\x01"]


def test_a_refusal_that_arrives_with_the_hanging_up_is_read_and_not_retried(broker, kafka):
    login = {"user": USER, "password": "hunter2", "mechanism": "PLAIN", "ca": broker.cert}
    with login_front(broker, lambda _: False) as offered:
        message = refusal(replace(kafka, brokers=broker.front_address, **login))
    assert "refused the login of 'watcher'" in message
    assert len(offered) == 1


@pytest.fixture
def msk(broker, kafka, monkeypatch):
    """botocore finds only fake keys, and asks no metadata service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRET)
    monkeypatch.setenv("AWS_DEFAULT_REGION", AWS_REGION)
    with login_front(broker, is_signed_for_msk):
        yield replace(kafka, brokers=broker.front_address, ca=broker.cert, mechanism="AWS_MSK_IAM")


def test_spans_cross_a_broker_that_wants_iam(msk, storage, simulator):
    assert carries_spans(msk, storage, simulator)


def test_each_way_that_iam_fails_is_named(msk, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    assert "kafka-cluster:Connect" in refusal(msk)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "cannot get AWS credentials" in refusal(msk)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "found no AWS credentials" in refusal(msk)
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    assert "Set AWS_DEFAULT_REGION" in refusal(msk)
