"""Stands in for a pager."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import web

from prefixwatch.core.server.listen import Address, listen, local_url
from prefixwatch.core.server.service import serving


@contextmanager
def webhook(received: list[dict[str, Any]]) -> Iterator[str]:
    """Gives a URL, and appends to `received` each body that is posted to it."""

    async def receive(request: web.Request) -> web.Response:
        received.append(await request.json())
        return web.Response()

    app = web.Application()
    app.add_routes([web.post("/", receive)])
    with listen(Address.parse("127.0.0.1:0"), None) as listener, serving(app, listener):
        yield f"{local_url(listener)}/"
