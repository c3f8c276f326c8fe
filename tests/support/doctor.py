import re

from tests.support.cli import cli


def doctor(endpoint, *arguments, code, env=()):
    """Its report, with one space between columns."""
    env = {"PREFIXWATCH_ENDPOINT": endpoint, **dict(env)}
    return re.sub(" +", " ", cli("doctor", *arguments, code=code, **env))
