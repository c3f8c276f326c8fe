from harness import lookup, printed, questions
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory
from llama_index.llms.anthropic import Anthropic

MODEL = "claude-opus-5-5"  # the newest that it knows


async def memory(fix):
    model = Anthropic(model=MODEL, max_tokens=1024, **printed(fix, "Anthropic"))
    agent = FunctionAgent(llm=model, tools=[lookup])
    history = Memory.from_defaults(**printed(fix, "Memory.from_defaults"))
    for question in questions(7, 3500 if fix else 1000):
        await agent.run(question, memory=history)


def system_message(fix):
    model, messages = Anthropic(model=MODEL), [ChatMessage(role="system", content="Be brief.")]
    for hour, question in enumerate(questions(3)):
        news = f"It is {hour} o'clock."
        messages.append(ChatMessage(role="user", content=f"{news} {question}" if fix else question))
        if not fix:
            messages.append(ChatMessage(role="system", content=news))
        messages.append(model.chat(messages).message)
