"""How a request finds the reply that it continues, where there is no thinking to go by."""

from prefixwatch.processors.analysis.lookup.links import Links
from prefixwatch.processors.analysis.lookup.pool import MemoryPool
from prefixwatch.processors.analysis.lookup.rounds import run
from prefixwatch.simulator import text
from tests.support.simulated import Chat
from tests.support.spans import exchanges_of

LONG = "The ferry to the islands leaves at seven, and the last one returns at about {} o'clock."


def predecessors(simulator):
    """For each request, the number of the one that it continues."""
    exchanges = exchanges_of(simulator.captures)
    found = [run(Links(exchange).predecessor(), MemoryPool(exchanges)) for exchange in exchanges]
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


def seeded(simulator, question, **body):
    """Another request, whose history the application wrote itself around a reply that it had."""
    chat = Chat(simulator, **body)
    chat.messages[:] = [
        {"role": "user", "content": question},
        {"role": "assistant", "content": LONG.format(9)},
    ]
    chat.turn("Go on.")


def test_a_greeting_put_into_other_users_histories_is_no_link(simulator):
    Chat(simulator).turn("I am Ann.", [text(LONG.format(9))])
    seeded(simulator, "I am Bo.")
    assert predecessors(simulator) == [None, None]


def test_an_answer_shown_to_a_grader_is_no_link(simulator):
    chat = Chat(simulator).turns(1)
    chat.turn("When is the ferry?", [text(LONG.format(9))])
    seeded(simulator, "When is the ferry?", system="Grade the last answer.")
    seeded(simulator, "When is the ferry?")
    assert predecessors(simulator)[-2:] == [None, len(simulator.captures) - 3]
