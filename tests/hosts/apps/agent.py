"""An application that knows nothing of prefixwatch. It has today's date in its system prompt.

As a script, it takes one turn of the conversation that it keeps in the file that it is given.
"""

import json
import os
import sys
import uuid
from pathlib import Path

import anthropic


def request(messages):
    messages.append({"role": "user", "content": f"Question {uuid.uuid4()}"})
    today = os.environ.get("TODAY") or f"2027-01-{len(messages) // 2 + 1:02}"
    return {
        "model": "claude-fable-5-2",
        "max_tokens": 1024,
        "thinking": {"type": "adaptive"},
        "system": f"You are a careful assistant. Today is {today}.",
        "messages": messages,
    }


def turn(client, messages):
    try:
        reply = client.messages.create(**request(messages))
    except anthropic.BadRequestError:
        return
    messages.append({"role": "assistant", "content": reply.to_dict()["content"]})


def converse():
    """Two calls. The date changes between them, and so the API refuses the second."""
    with anthropic.Anthropic() as client:
        turn(client, messages := [])
        turn(client, messages)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    turn(anthropic.Anthropic(), history := json.loads(path.read_text()) if path.exists() else [])
    path.write_text(json.dumps(history))
