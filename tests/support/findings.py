"""Runs the `audit` command as a user would."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

from click.testing import CliRunner

from prefixwatch.cli import main


def run_audit(*arguments):
    return CliRunner().invoke(main, ["audit", *map(str, arguments)], catch_exceptions=False)


def audit_files(*paths):
    """The JSON's members as attributes, and `exit_code`."""
    result = run_audit("--json", *paths)
    return SimpleNamespace(**json.loads(result.stdout), exit_code=result.exit_code)


def write_captures(path, captures):
    path.write_text("".join(f"{json.dumps(capture)}\n" for capture in captures))
    return path


def audited(simulator):
    """The findings for all that a recording simulator has seen."""
    with tempfile.TemporaryDirectory() as folder:
        return audit_files(write_captures(Path(folder, "traffic.jsonl"), simulator.captures))
