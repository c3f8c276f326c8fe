"""How a request finds the reply that it continues, where there is no thinking to go by."""

from prefixwatch.processors.analysis.driver import run
from prefixwatch.processors.analysis.lookup.links import Links
from prefixwatch.processors.analysis.lookup.pool import MemoryPool
from prefixwatch.simulator import text
from tests.support.simulated import Chat
from tests.support.spans import exchanges_of

LONG = "The ferry to the islands leaves at seven, and the last one returns at about {} o'clock."


def predecessors(simulator):
    """For each request, the number of the one that it continues."""
    exchanges = exchanges_of(simulator.captures)
    found = run([Links(exchange).predecessor() for exchange in exchanges], MemoryPool(exchanges))
    return [exchanges.index(each) if each else None for each in found]


def sliding_window(simulator, reply, opening="Hello"):
    chat = Chat(simulator)
    for number in range(4):
        del chat.messages[:-2]
        chat.turn(f"{opening} {number}", [text(reply.format(number))])


def test_a_distinctive_reply_links_after_an_edit(simulator):
    sliding_window(simulator, LONG)
    assert predecessors(simulator) == [None, 0, 1, 2]


def test_a_short_reply_links_only_with_the_messages_before_it(simulator):
    sliding_window(simulator, "It leaves at {}.")
    assert predecessors(simulator) == [None, 0, None, None]


def test_a_reply_that_two_conversations_got_is_no_link(simulator):
    sliding_window(simulator, LONG)
    sliding_window(simulator, LONG, "Hi")
    assert predecessors(simulator) == [None, 0, None, None, None, 4, None, None]
