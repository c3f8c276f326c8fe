"""Holds a finished call until its span is sent, on hosts that freeze or kill without warning.

Whatever watches a client calls one of these just after an attempt has finished, on the caller's
own thread or task and never from `__del__`. On every other host they return at once.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from prefixwatch.collector.hook.options import options
from prefixwatch.collector.log import contained


def wait_for_spans() -> None:
    """It never raises."""
    with contained:
        if (exporter := options.exporter) and exporter.call_must_wait():
            exporter.wait_briefly()


async def wait_for_spans_async() -> None:
    """Other tasks run meanwhile. It raises only if the task is cancelled."""
    import asyncio

    with contained:
        if not ((exporter := options.exporter) and exporter.call_must_wait()):
            return
        loop = None
        with suppress(RuntimeError):
            loop = asyncio.get_running_loop()
        if loop is None:  # as under trio
            exporter.wait_briefly()
            return
        # The loop's own executor may be full of the application's work.
        thread = ThreadPoolExecutor(1, "prefixwatch-wait")
        waited = loop.run_in_executor(thread, exporter.wait_briefly)
        thread.shutdown(wait=False)
        await waited
