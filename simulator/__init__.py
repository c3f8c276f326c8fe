"""A local Messages API that signs thinking blocks and enforces binding and prompt caching.

It shares no code with the rest of prefixwatch, so that tests can use it as the judge.
"""

from .api import Simulator
from .binding import Failure
from .replies import Reply, redacted_thinking, text, thinking, tool_use
from .request import REPORTING_BETA, Account
from .response import Response

__all__ = [
    "REPORTING_BETA",
    "Account",
    "Failure",
    "Reply",
    "Response",
    "Simulator",
    "redacted_thinking",
    "text",
    "thinking",
    "tool_use",
]
