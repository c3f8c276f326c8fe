"""An agent with one tool, run under the hook: framework_agent.py FRAMEWORK MODE SYSTEM...

It takes one turn for each system prompt, and prints each answer.
"""

import asyncio
import sys

import prefixwatch

MODEL = "claude-fable-5-2"


def weather(city: str) -> str:
    """Says what the weather is like in a city."""
    return f"Sunny in {city}"


async def with_langchain(systems, stream):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic

    model, messages = ChatAnthropic(model=MODEL, max_tokens=1024, streaming=stream), []
    for system in systems:
        agent = create_agent(model, [weather], system_prompt=system)
        state = {"messages": [*messages, {"role": "user", "content": "And in Oslo?"}]}
        messages = (await agent.ainvoke(state) if stream else agent.invoke(state))["messages"]
        print(messages[-1].text)


async def with_pydantic_ai(systems, stream):
    from pydantic_ai import Agent

    messages = []
    for system in systems:
        agent = Agent(f"anthropic:{MODEL}", instructions=system, tools=[weather])
        if stream:
            async with agent.run_stream("And in Oslo?", message_history=messages) as result:
                print(await result.get_output())
        else:
            result = await agent.run("And in Oslo?", message_history=messages)
            print(result.output)
        messages = result.all_messages()


if __name__ == "__main__":
    framework, mode, *systems = sys.argv[1:]
    prefixwatch.instrument(recover=True)
    run = {"langchain": with_langchain, "pydantic_ai": with_pydantic_ai}[framework]
    asyncio.run(run(systems, mode == "stream"))
    # At exit it would wait only a second for a server that has not answered yet.
    prefixwatch.flush(60)
