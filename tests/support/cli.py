from click.testing import CliRunner

from prefixwatch.cli import main


def cli(*arguments, code=0, **env):
    """What `prefixwatch ARGUMENTS` prints, run in this process."""
    result = CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output
