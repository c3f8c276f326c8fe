"""`prefixwatch demo`, as a newcomer runs it."""

import os
import subprocess
import sys

from tests.support.kafka.broker import free_port


def test_the_demo_tells_its_story_in_one_screen(tmp_path):
    command = [sys.executable, "-m", "prefixwatch", "demo"]
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PREFIXWATCH_", "OTEL_"))}
    env |= {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    story = (
        "[NEW critical]",
        "system_rerendered",
        "only digits changed",
        "agents.py",
        "Clean: support-agent",
    )
    places = [done.stdout.index(words) for words in (*story, "pager got: trigger, resolve.")]
    assert places == sorted(places)
    assert "New in this version" not in done.stdout
    assert len(done.stdout.splitlines()) <= 40
