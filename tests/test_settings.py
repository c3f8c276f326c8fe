import re
from pathlib import Path

import click
from click.testing import CliRunner

from prefixwatch.cli import main
from prefixwatch.core.settings import PREFIX, SETTINGS

ROOT = Path(__file__).parent.parent
PACKAGES = ("alerts", "app", "collector", "core", "dashboards", "processors")


def variables_of(command):
    yield from (option.envvar for option in command.params if option.envvar)
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from variables_of(command.get_command(None, name))


def test_the_table_has_every_variable_that_is_used_and_no_other():
    used = {variable.removeprefix(PREFIX) for variable in variables_of(main)}
    for path in (path for name in PACKAGES for path in (ROOT / name).rglob("*.py")):
        if path != ROOT / "core" / "settings.py":
            used.update(re.findall(r'(?:PREFIXWATCH_|settings\.\w+\(")([A-Z_]+)', path.read_text()))
    assert used == SETTINGS.keys()


def test_the_command_says_what_is_set_and_shows_no_value():
    output = CliRunner().invoke(main, ["settings"], env={"PREFIXWATCH_TOKEN": "hush"}).output
    assert re.search(r"^PREFIXWATCH_TOKEN +set +The secret", output, re.MULTILINE)
    assert "hush" not in output
