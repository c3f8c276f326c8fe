"""The agent of docs/tutorial.md. Its middleware edits the history, which breaks thinking."""

import anthropic
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_anthropic import ChatAnthropic


def read_order() -> str:
    """Gives the history of the customer's order."""
    return "The parcel was scanned at a depot.\n" * 200


def chat(customer):
    messages = []
    for question in [f"Where is order {customer}?", "Has it moved since?"]:
        messages = agent.invoke({"messages": [*messages, ("user", question)]})["messages"]


model = ChatAnthropic(model="claude-fable-5-2")
clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=3000, keep=1)])
agent = create_agent(model, [read_order], middleware=[clearing])

failed = 0
for customer in range(20):
    try:
        chat(customer)
    except anthropic.BadRequestError:
        failed += 1
print(f"{failed} of 20 conversations got a 400.")
