"""`serve` and the commands that read findings, on a ClickHouse URL with TLS."""

import logging
import ssl
import subprocess

import pytest
from click.testing import CliRunner

from prefixwatch.cli import main
from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.support.clickhouse_front import PASSWORD, USER, Engine, running
from tests.support.incidents import edited_system
from tests.support.programs import need
from tests.support.server import post
from tests.support.spans import otlp


@pytest.fixture
def tls_front(tmp_path):
    """Its HOST:PORT, and its self-signed certificate."""
    need("openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    with running(Engine(tmp_path), context) as address:
        yield address, certificate


def test_findings_are_stored_and_read_over_tls(tls_front, simulator, caplog):
    caplog.set_level(logging.DEBUG)
    address, certificate = tls_front
    encoded = PASSWORD.replace("-", "%2D")
    url = f"https://{USER}:{encoded}@{address}/team?ca_cert={certificate}"
    with run_server(Storage(clickhouse=url)) as server:
        assert post(server.url, otlp(edited_system(simulator))).status == 200
        assert post(server.url, b"\xff").status == 400

    outputs = []

    def cli(url, *arguments):
        env = {"PREFIXWATCH_CLICKHOUSE": url}
        outputs.append(CliRunner().invoke(main, arguments, env=env, catch_exceptions=False).output)
        return outputs[-1]

    incident = cli(url, "mismatches").split()[-1]
    assert "<- first change" in cli(url, "explain", incident)
    assert "stored nothing" in cli(url, "mismatches", "--database", "other")
    assert "CERTIFICATE_VERIFY_FAILED" in cli(url.partition("?")[0], "mismatches")
    assert "Authentication failed" in cli(url.replace(USER, "stranger"), "mismatches")
    assert "http(s)://" in cli(url.replace("https", "tcp"), "mismatches")
    for secret in (PASSWORD, encoded):
        assert secret not in "".join(outputs) + caplog.text
