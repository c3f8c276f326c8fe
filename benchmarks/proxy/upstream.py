"""A stand-in for the API that costs next to nothing, so that a proxy's own time shows.

It also takes OTLP exports. A request with `x-pace` gets its events that many seconds apart, each
followed by an SSE comment that says when it was sent.
"""

import asyncio
import re
import time

from benchmarks.proxy.traffic import END, FRAMES

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


async def answer(reader, writer):
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            if b"/v1/traces" in head:
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
            elif pace := re.search(rb"x-pace: ([\d.]+)", head):
                writer.write(HEAD)
                for frame in FRAMES:
                    writer.write(chunk(b"%b: sent %d\n\n" % (frame, time.monotonic_ns())))
                    await asyncio.sleep(float(pace[1]))
                writer.write(END)
            else:
                writer.write(HEAD + chunk(FRAMES[0]))
                await asyncio.sleep(0.01)
                writer.write(b"".join(map(chunk, FRAMES[1:])) + END)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024, limit=1 << 23)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
