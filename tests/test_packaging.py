"""prefixwatch as users install it, outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.findings import write_captures
from tests.support.simulated import Chat
from tests.test_end_to_end import clean_environment

ROOT = Path(__file__).parent.parent
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=clean_environment(), capture_output=True, text=True
    )


def install(requirement, folder):
    for step in (
        ["venv", "--python", sys.executable],
        ["pip", "install", "-p", ".venv", requirement],
    ):
        done = run(UV, *step, cwd=folder)
        assert done.returncode == 0, done.stderr
    return folder / ".venv/bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("source") / "prefixwatch"
    litter = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=litter)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        assert run("git", *step, cwd=folder).returncode == 0
    return folder


def test_the_plain_install_from_a_git_url_audits(repository, tmp_path, simulator):
    scripts = install(f"prefixwatch @ git+{repository.as_uri()}", tmp_path)
    chat = Chat(simulator).turns(1)
    chat.body["system"] = "Another prompt."
    chat.turn()
    capture = write_captures(tmp_path / "traffic.jsonl", simulator.captures)

    audit = run(scripts / "prefixwatch", "audit", capture, cwd=tmp_path)
    assert (audit.returncode, audit.stderr) == (1, "")
    assert "+Another prompt." in audit.stdout
    assert "pip install" in run(scripts / "prefixwatch", "serve", cwd=tmp_path).stderr
    assert "ModuleNotFound" in run(scripts / "python", "-c", "import alerts", cwd=tmp_path).stderr


def test_the_wheel_with_the_server_extra_runs_the_demo(repository, tmp_path):
    built = run(UV, "build", "--wheel", "--out-dir", tmp_path, cwd=repository)
    assert built.returncode == 0, built.stderr
    scripts = install(f"{next(tmp_path.glob('*.whl'))}[server]", tmp_path)
    demo = run(scripts / "prefixwatch", "demo", cwd=tmp_path)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "system_rerendered" in demo.stdout
