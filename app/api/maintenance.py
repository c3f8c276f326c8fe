"""Backup, restore and erase over HTTP, since only `serve` can open the folder that it holds."""

import asyncio
import io
import tempfile
from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import IO, Any, cast

from aiohttp import web

from prefixwatch.core.errors import SetupError
from prefixwatch.processors.pipeline.backups import restore, write_backup
from prefixwatch.processors.pipeline.erasure import Kind, erase
from prefixwatch.processors.pipeline.pricing import follow_prices
from prefixwatch.processors.pipeline.processor import Pipeline
from prefixwatch.processors.store.database import DATABASE_ERRORS, describe
from prefixwatch.processors.store.disk import require_room

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def add_maintenance(app: web.Application, pipeline: Pipeline) -> None:
    database, turn = pipeline.database, asyncio.Lock()

    def settled(handler: Handler) -> Handler:
        """One runs at a time, and after all that was acknowledged has reached the tables."""

        @wraps(handler)
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                async with turn:
                    await asyncio.to_thread(pipeline.settle, replay=False)
                    return await handler(request)
            except (SetupError, *DATABASE_ERRORS) as error:
                if request.writer.output_size:
                    raise  # A download can only say that it failed by breaking off.
                status = 400 if isinstance(error, SetupError) else 503
                return web.json_response({"error": describe(error)}, status=status)

        return handle

    @settled
    async def get_backup(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/zip"})
        await response.prepare(request)
        output = cast(IO[bytes], _Download(response))
        await asyncio.to_thread(write_backup, database, output)
        return response

    @settled
    async def put_restore(request: web.Request) -> web.StreamResponse:
        if database.folder:
            require_room(database.folder, request.content_length or 0)
        with tempfile.NamedTemporaryFile(dir=database.folder) as file:
            async for chunk in request.content.iter_any():
                file.write(chunk)
            file.flush()
            await asyncio.to_thread(restore, database, Path(file.name))
        await asyncio.to_thread(follow_prices, database)
        await asyncio.to_thread(pipeline.settle)
        return web.json_response({"restored": True})

    @settled
    async def put_erase(request: web.Request) -> web.StreamResponse:
        if list(request.query) not in (["tenant"], ["conversation"]):
            raise SetupError("Give one parameter: tenant or conversation.")
        [(kind, name)] = request.query.items()
        requests = await asyncio.to_thread(erase, database, cast(Kind, kind), name)
        return web.json_response({"requests": requests})

    app.add_routes(
        [
            web.get("/api/backup", get_backup, allow_head=False),
            web.put("/api/restore", put_restore),
            web.put("/api/erase", put_erase),
        ]
    )


class _Download(io.RawIOBase):
    """Lets another thread write the body of a response."""

    def __init__(self, response: web.StreamResponse) -> None:
        self._response, self._loop = response, asyncio.get_running_loop()

    def write(self, data: Any) -> int:
        asyncio.run_coroutine_threadsafe(self._response.write(bytes(data)), self._loop).result()
        return len(data)
