"""Holds a finished call until its span is sent, on hosts that freeze or kill without warning.

Whatever watches a client calls one of these just after an attempt has finished, on the caller's
own thread or task. On every other host they return at once. They catch nothing, because what
interrupts a wait is the application's own: a cancellation, or a job queue's time limit.
"""

from concurrent.futures import ThreadPoolExecutor

from prefixwatch.collector.hook.options import options


def wait_for_spans() -> None:
    if (exporter := options.exporter) and exporter.call_must_wait():
        exporter.wait_briefly()


async def wait_for_spans_async() -> None:
    """Other tasks run meanwhile."""
    if not ((exporter := options.exporter) and exporter.call_must_wait()):
        return
    import asyncio

    try:
        # The loop's own executor may be full of the application's work.
        thread = ThreadPoolExecutor(1)
        waited = asyncio.get_running_loop().run_in_executor(thread, exporter.wait_briefly)
        thread.shutdown(wait=False)
    except RuntimeError:  # under trio, or when Python is exiting
        exporter.wait_briefly()
    else:
        await waited
