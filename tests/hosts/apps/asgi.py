"""For uvicorn. Each request stops between its two calls, until the file `go` exists."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

import agent
import anthropic

import prefixwatch

prefixwatch.instrument()
client = anthropic.AsyncAnthropic()


async def application(scope, receive, send):
    async with client.messages.stream(**agent.request(messages := [])) as stream:
        reply = await stream.get_final_message()
    messages.append({"role": "assistant", "content": reply.to_dict()["content"]})
    print("under way", file=sys.stderr, flush=True)
    while not Path("go").exists():
        await asyncio.sleep(0.01)
    with suppress(anthropic.BadRequestError):
        await client.messages.create(**agent.request(messages))
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"done"})
