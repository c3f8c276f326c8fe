"""What every long-running command has: a guarded HTTP listener, health and metrics."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from prefixwatch.core.server.access import Access, access_control

DRAIN_SECONDS = 20


def application(
    access: Access, metrics: CollectorRegistry, health: Callable[[], Mapping[str, object]]
) -> web.Application:
    """`health` must not block, and its answer is public. It is a 503 unless "status" is "ok"."""

    async def healthz(_: web.Request) -> web.Response:
        state = health()
        return web.json_response(state, status=200 if state["status"] == "ok" else 503)

    async def prometheus(_: web.Request) -> web.Response:
        body = generate_latest(metrics)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application(middlewares=[access_control(access)])
    app.add_routes([web.get("/healthz", healthz), web.get("/metrics", prometheus)])
    return app


@contextmanager
def serving(app: web.Application, listener: socket.socket) -> Iterator[None]:
    """Serves from a thread of its own. On leaving, requests under way are answered first."""
    # Handlers decompress for themselves, so that they can stop at a limit.
    runner = web.AppRunner(
        app, access_log=None, auto_decompress=False, shutdown_timeout=DRAIN_SECONDS
    )
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="prefixwatch-http", daemon=True)
    thread.start()

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()

    async def stop() -> None:
        await runner.cleanup()
        await loop.shutdown_default_executor()

    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
