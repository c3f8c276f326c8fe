"""Small, known traffic for tests of the pipeline."""

from tests.support.simulated import Chat
from tests.support.spans import exchanges_of


def healthy(simulator, turns=3, **options):
    start = len(simulator.captures)
    Chat(simulator, **options).turns(turns)
    return exchanges_of(simulator.captures[start:])


def edited_system(simulator, turns_after=1, service="agent", **options):
    """Two turns in version 1. Version 2 then changes `system`, and goes on."""
    start = len(simulator.captures)
    chat = Chat(simulator, **options).turns(2)
    before = exchanges_of(simulator.captures[start:], service=service)
    chat.body["system"] += " Be brief."
    chat.turns(turns_after)
    return before + exchanges_of(simulator.captures[start + 2 :], service=service, version="2")
