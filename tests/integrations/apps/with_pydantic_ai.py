from itertools import count

from harness import MODEL, lookup, printed, questions
from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.anthropic import AnthropicCompaction


async def talk(agent, asked):
    messages = []
    for question in asked:
        messages = (await agent.run(question, message_history=messages)).all_messages()


async def history_processor(fix):
    def keep_recent(messages):
        return messages[4:] if len(messages) > 8 else messages

    arguments = printed(fix, "Agent", AnthropicCompaction=AnthropicCompaction)
    arguments = arguments or {"capabilities": [ProcessHistory(keep_recent)]}
    await talk(Agent(f"anthropic:{MODEL}", tools=[lookup], **arguments), questions(10, 3500))


async def dynamic_instructions(fix):
    agent, hours = Agent(f"anthropic:{MODEL}", tools=[lookup]), count()
    decorator = agent.system_prompt if "`@agent.system_prompt`" in fix else agent.instructions
    decorator(lambda: f"Be brief.\nIt is {next(hours)} o'clock.")
    await talk(agent, questions(3))


async def changing_prompt(systems, stream):
    messages = []
    for system, question in zip(systems, questions(len(systems)), strict=True):
        agent = Agent(f"anthropic:{MODEL}", instructions=system, tools=[lookup])
        if stream:
            async with agent.run_stream(question, message_history=messages) as result:
                output = await result.get_output()
        else:
            result = await agent.run(question, message_history=messages)
            output = result.output
        messages = result.all_messages()
    return output
