"""Lets requests that arrive together share one durable write."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from prefixwatch.core.otlp import MAX_REQUEST_BYTES, Sink


class Batcher:
    """Nothing waits for a batch to fill: a batch is whatever arrived during the write before."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._thread = ThreadPoolExecutor(1, "prefixwatch-write")
        self._waiting: list[tuple[bytes, asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def write(self, request: bytes) -> None:
        """Returns once the request is durable. Raises BadRequest, or what the sink raises."""
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((request, done))
        if not self._writer or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        await asyncio.shield(done)

    def close(self) -> None:
        self._thread.shutdown()

    async def _write_all(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            requests, futures = zip(*self._take(), strict=True)
            errors: dict[int, Exception]
            try:
                errors = dict(await loop.run_in_executor(self._thread, self._sink, requests))
            except Exception as error:
                errors = dict.fromkeys(range(len(requests)), error)
            for position, done in enumerate(futures):
                if position in errors:
                    done.set_exception(errors[position])
                else:
                    done.set_result(None)

    def _take(self) -> list[tuple[bytes, asyncio.Future[None]]]:
        count = size = 0
        for request, _ in self._waiting:
            size += len(request)
            if count and size > MAX_REQUEST_BYTES:
                break
            count += 1
        batch, self._waiting = self._waiting[:count], self._waiting[count:]
        return batch
