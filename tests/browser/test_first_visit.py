"""An empty server with tokens, behind nginx and TLS. nginx passes no header on by default."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

from playwright.sync_api import expect

from tests.support.programs import need
from tests.support.server import eventually, serve_process

CERTIFICATE = """
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=watch
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem
"""
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location / {{ proxy_pass {upstream}; }}
    }}
}}
"""
APPLICATION = """
import anthropic

messages = [{"role": "user", "content": "Hello"}]
for system in ("Be careful.", "Be brief."):
    reply = anthropic.Anthropic().beta.messages.create(
        model="claude-fable-5-2", max_tokens=1024, system=system, messages=messages,
        thinking={"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
        betas=["thinking-binding-controls-2026-08-01"],
    )
    messages += [{"role": "assistant", "content": reply.content}, messages[0]]
"""


@contextmanager
def nginx_with_tls(folder, upstream):
    subprocess.run(CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream))

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            eventually(listening)
            yield f"https://127.0.0.1:{port}"
        finally:
            nginx.terminate()


def test_the_snippet_works_as_shown_and_so_do_the_forms(tmp_path, browser, simulator_url):
    need("nginx", "openssl")
    tokens = {"PREFIXWATCH_TOKEN": "sending-secret", "PREFIXWATCH_ADMIN_TOKEN": "admin-secret"}
    login = {"username": "any", "password": "admin-secret"}
    server = serve_process(tmp_path / "log", "--data", tmp_path / "data", env=os.environ | tokens)
    with (
        server as (_, upstream),
        nginx_with_tls(tmp_path, upstream) as url,
        browser.new_context(http_credentials=login, ignore_https_errors=True) as context,
    ):
        page = context.new_page()
        page.goto(url)
        assert "secret" not in page.content()
        (tmp_path / "agent.py").write_text(page.inner_text("#python") + APPLICATION)
        script = ["sh", "-c", f"{page.inner_text('#variables')}\n{sys.executable} agent.py"]
        environment = {
            "HOME": str(tmp_path),
            "SSL_CERT_FILE": str(tmp_path / "cert.pem"),
            "ANTHROPIC_BASE_URL": simulator_url,
            "ANTHROPIC_API_KEY": "sk-ant-simulated",
        }
        refused = subprocess.run(script, cwd=tmp_path, env=environment, capture_output=True)
        assert b"PREFIXWATCH_TOKEN: Set it" in refused.stderr
        environment["PREFIXWATCH_TOKEN"] = tokens["PREFIXWATCH_TOKEN"]
        subprocess.run(script, cwd=tmp_path, env=environment, check=True)

        eventually(lambda: page.reload() and page.locator(".row-link").count())
        expect(page.locator(".problems .meta")).to_contain_text("my-agentproduction 1.0.0")
        page.click(".row-link")
        page.click("button[value=resolve]")
        expect(page.locator("#state .badge")).to_have_text("resolved")
        assert page.url.startswith(url)
