"""The wheel fits beside the current release of each framework, and moves none of its pins."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")

FRAMEWORKS = [
    "langchain langchain-anthropic",
    "deepagents",
    "pydantic-ai",
    "strands-agents[anthropic]",
    "google-adk anthropic",
    "llama-index llama-index-llms-anthropic",
    "crewai[anthropic]",
    "litellm",
    "litellm[proxy]",
    "openai-agents[litellm]",
    "aiobotocore",
]


def uv(*arguments, cwd, given=None):
    done = subprocess.run([UV, *arguments], cwd=cwd, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def resolve(requirements, folder):
    """The pins that an install would choose."""
    options = ["--python", sys.executable, "--no-header", "--no-annotate", "--quiet"]
    return uv("pip", "compile", "-", *options, cwd=folder, given="\n".join(requirements)).split(
        "\n"
    )


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # From a copy, since a build leaves files behind.
    folder = tmp_path_factory.mktemp("source") / "prefixwatch"
    litter = shutil.ignore_patterns(".*", "build", "tests", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=litter)
    uv("build", "--wheel", cwd=folder)
    return f"prefixwatch @ {next(folder.glob('dist/*.whl')).as_uri()}"


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_it_resolves_beside_a_framework(wheel, framework, tmp_path):
    alone = resolve(framework.split(), tmp_path)
    assert set(alone) < set(resolve([*framework.split(), *alone, wheel], tmp_path))


def test_the_plain_install_has_no_botocore_and_no_cap(wheel, tmp_path):
    assert not [pin for pin in resolve([wheel], tmp_path) if pin.startswith("botocore")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert not [x for x in project["dependencies"] if "<" in x or "==" in x or "~=" in x]
