"""A conversation with one system prompt for each turn, through each client without a framework."""

import asyncio
import json

from harness import MODEL

BEDROCK_ID = f"us.anthropic.{MODEL}"


async def with_the_sdk(systems, stream, is_async, on_bedrock):
    import anthropic

    name = f"{'Async' * is_async}Anthropic{'Bedrock' * on_bedrock}"
    client, messages = getattr(anthropic, name)(max_retries=0), []
    for system in systems:
        messages.append({"role": "user", "content": f"Question {len(messages)}"})
        ask = {"max_tokens": 99, "system": system, "messages": messages}
        ask["model"] = BEDROCK_ID if on_bedrock else MODEL
        if stream and is_async:
            async with client.messages.stream(**ask) as events:
                reply = await events.get_final_message()
        elif stream:
            with client.messages.stream(**ask) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**ask)
            reply = await reply if is_async else reply
        messages.append({"role": "assistant", "content": reply.to_dict()["content"]})
    return reply.content[-1].text


def with_boto3_and_awscrt(systems):
    import boto3
    from botocore.compat import HAS_CRT

    assert HAS_CRT, "botocore would use its usual signer"
    client, messages = boto3.client("bedrock-runtime"), []
    for system in systems:
        messages.append({"role": "user", "content": [{"text": f"Question {len(messages)}"}]})
        reply = client.converse(modelId=BEDROCK_ID, system=[{"text": system}], messages=messages)
        messages.append(reply["output"]["message"])
    return messages[-1]["content"][-1]["text"]


def on_uvloop():
    import anthropic
    import uvloop

    async def gathers():
        ask = {"model": MODEL, "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}
        await asyncio.gather(anthropic.AsyncAnthropic().messages.create(**ask))

    uvloop.run(gathers())


async def with_aiobotocore(systems, operation, backend):
    from aiobotocore.config import AioConfig
    from aiobotocore.httpxsession import HttpxSession
    from aiobotocore.session import get_session

    config = AioConfig(http_session_cls=HttpxSession) if backend == "httpx" else None
    send, messages = globals()[operation], []
    async with get_session().create_client("bedrock-runtime", config=config) as client:
        for system in systems:
            messages.append({"role": "user", "content": [{"text": f"Question {len(messages)}"}]})
            messages.append({"role": "assistant", "content": await send(client, system, messages)})
    return messages[-1]["content"][-1]["text"]


async def converse(client, system, messages):
    reply = await client.converse(modelId=BEDROCK_ID, system=[{"text": system}], messages=messages)
    return reply["output"]["message"]["content"]


async def converse_stream(client, system, messages):
    ask = {"modelId": BEDROCK_ID, "system": [{"text": system}], "messages": messages}
    events = [event async for event in (await client.converse_stream(**ask))["stream"]]
    text, signature, said = (
        x["contentBlockDelta"]["delta"] for x in events if "contentBlockDelta" in x
    )
    reasoning = text["reasoningContent"] | signature["reasoningContent"]
    return [{"reasoningContent": {"reasoningText": reasoning}}, said]


async def invoke_model(client, system, messages):
    typed = [x | {"content": [{"type": "text"} | b for b in x["content"]]} for x in messages]
    body = json.dumps({"max_tokens": 99, "system": system, "messages": typed})
    reply = await client.invoke_model(modelId=BEDROCK_ID, body=body)
    return json.loads(await reply["body"].read())["content"]
