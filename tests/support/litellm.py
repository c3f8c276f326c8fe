"""Real LiteLLM, from an environment of its own, set up as deploy/litellm/config.yaml says."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import urllib3

ROOT = Path(__file__).parents[2]
MASTER_KEY = "sk-simulated-0123456789abcdef0123456789"

# Without these it downloads files as it starts. It has no telemetry left to turn off.
_LOCAL = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS")
NO_DOWNLOADS = {f"LITELLM_LOCAL_{name}": "True" for name in (*_LOCAL, "POLICY_TEMPLATES")}
_ENVIRONMENT = NO_DOWNLOADS | {
    "LITELLM_MASTER_KEY": MASTER_KEY,
    "ANTHROPIC_API_KEY": "sk-ant-gateway",
}


@contextmanager
def litellm(folder, upstream, more_config=""):
    """Gives its URL. `make build/litellm` installs it."""
    config = (ROOT / "deploy/litellm/config.yaml").read_text()
    (folder / "config.yaml").write_text(
        config.replace("http://127.0.0.1:4319", upstream) + more_config
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [ROOT / "build/litellm/bin/litellm", "--config", "config.yaml"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
    log, url = folder / "litellm.log", f"http://127.0.0.1:{port}"
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | _ENVIRONMENT, stdout=output, stderr=output
        ) as process,
    ):
        try:
            while not _answers(url):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                    raise RuntimeError(f"LiteLLM stopped:\n{log.read_text()}")
            yield url
        finally:
            process.terminate()


def _answers(url):
    try:
        return urllib3.request("GET", f"{url}/health/liveliness", retries=False).status == 200
    except urllib3.exceptions.HTTPError:
        return False
