"""LiteLLM as a library, and OpenAI Agents, which calls Claude through it."""

import litellm
from harness import MODEL, lookup, printed, questions

REASONING = {"reasoning": {"effort": "medium"}}


def trimming(fix):
    messages = []
    for question in questions(10):
        messages.append({"role": "user", "content": question * 3500})
        sent = messages if fix else messages[-5:]
        reply = litellm.completion(f"anthropic/{MODEL}", sent, **printed(fix, "completion"))
        messages.append(reply.choices[0].message.model_dump())


def text_only(fix):
    messages = []
    for question in questions(2):
        messages.append({"role": "user", "content": question})
        message = litellm.completion(f"anthropic/{MODEL}", messages).choices[0].message
        text = {"role": "assistant", "content": message.content}
        messages.append(eval(fix.split("`")[1]) if fix else text)


async def changing_prompt(model, systems, stream, is_async, **fields):
    messages = [{}]
    for system, question in zip(systems, questions(len(systems)), strict=True):
        messages[0] = {"role": "system", "content": system}
        messages.append({"role": "user", "content": question})
        ask = {"model": model, "messages": messages, "stream": stream, "num_retries": 0} | fields
        reply = await litellm.acompletion(**ask) if is_async else litellm.completion(**ask)
        if stream:
            chunks = [chunk async for chunk in reply] if is_async else list(reply)
            reply = litellm.stream_chunk_builder(chunks)
        messages.append(reply.choices[0].message.model_dump())
    return messages[-1]["content"]


def agent(name, settings, **fields):
    from agents import Agent, ModelSettings, function_tool

    model, tools = f"litellm/anthropic/{MODEL}", [function_tool(lookup)]
    return Agent(name, model=model, model_settings=ModelSettings(**settings), tools=tools, **fields)


async def talk(current, asked, **config):
    from agents import RunConfig, Runner, SQLiteSession

    session = SQLiteSession("1")
    for question in asked:
        result = await Runner.run(
            current, question, session=session, run_config=RunConfig(**config)
        )
        current = result.last_agent


async def reasoning_unset(fix):
    await talk(agent("support", printed(fix, "ModelSettings")), questions(2))


async def handoff(fix):
    billing = agent("billing", REASONING, instructions="You settle bills.")
    triage = agent("triage", REASONING, instructions="You route questions.")
    arguments = printed(fix, "Agent", tools=triage.tools, specialist=billing)
    first, last = questions(2)
    await talk(triage.clone(**arguments or {"handoffs": [billing]}), [first, "Transfer me.", last])


async def tool_output_trimmer(fix):
    from agents.extensions.tool_output_trimmer import ToolOutputTrimmer

    feature = {} if fix else {"call_model_input_filter": ToolOutputTrimmer()}
    settings = REASONING | printed(fix, "ModelSettings")
    await talk(agent("support", settings), questions(7, 3500), **feature)
