"""How an exchange's `frames` are written. The hook writes them, and the advice reads them.

They run from the call outwards. Each is one of these:

- `support/agent.py:39 in Agent.turn`, the innermost of a run of the application's frames;
- `langchain ContextEditingMiddleware`, a part of a framework that may change a history;
- `langchain`, any other code of a framework.
"""


def is_application(frame: str) -> bool:
    return ":" in frame
