"""Simulated conversations of one service, deploy by deploy, fed through a pipeline."""

import itertools
import time

from prefixwatch.processors.queries.problems import ProblemQuery, list_problems
from prefixwatch.simulator import Simulator
from tests.support.server import feed
from tests.support.simulated import Chat
from tests.support.spans import exchanges_of

_numbers = itertools.count()


def edit_system(chat):
    chat.body["system"] += " Be brief."


def edit_message(chat):
    chat.messages[2]["content"][0]["text"] += " Please."


def drop_oldest_turn(chat):
    del chat.messages[:2]


class Service:
    """It has a name of its own, so that tests can share a database. `ago` is in seconds."""

    def __init__(self, pipeline, database, environment="production"):
        self.pipeline, self.database, self.environment = pipeline, database, environment
        self.name, self.ago, self.unsent = f"service-{next(_numbers)}", 0, []
        self.same_opening = False
        self.simulator = Simulator(record=True, clock=lambda: time.time() - self.ago)

    def chat(self, **options):
        return Chat(self.simulator, **options)

    def turns(self, chat, version, count=1, **fields):
        for _ in range(count):
            opening = not (chat.messages or self.same_opening) and f"Order {next(_numbers)}?"
            chat.turn(opening or None)
        fields = {"service": self.name, "environment": self.environment} | fields
        self.unsent += exchanges_of(self.simulator.captures, version=version, **fields)
        self.simulator.captures.clear()
        return chat

    def converse(self, version, count=1, turns=3, bug=None, chat=None, **fields):
        """Conversations whose last turn has the bug, if there is one."""
        for _ in range(count):
            talk = self.turns(self.chat(**chat or {}), version, turns - 1, **fields)
            if bug:
                bug(talk)
            self.turns(talk, version, **fields)
        return talk

    def send(self):
        if self.unsent:
            feed(self.pipeline, self.unsent)
        self.unsent = []

    def listing(self, **parameters):
        self.send()
        return list_problems(self.database, ProblemQuery.parse({"service": self.name} | parameters))

    def problem(self, **parameters):
        [problem] = self.listing(**parameters).problems
        return problem
