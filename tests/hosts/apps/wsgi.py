"""For gunicorn and uWSGI. While it loads, it has WARM_UP conversations, all but one at once."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import agent

if os.environ.get("INSTRUMENT"):
    import prefixwatch

    prefixwatch.instrument()
if count := int(os.environ.get("WARM_UP", 0)):
    agent.converse()
    with ThreadPoolExecutor(count, "caller") as callers:
        list(callers.map(lambda _: agent.converse(), range(count - 1)))
        ids = [thread.native_id for thread in threading.enumerate() if "caller" in thread.name]
    # Before Python 3.13, a joined thread may still be in OpenSSL's clean-up, holding its lock.
    # A worker that is forked then hangs at exit, with or without the hook.
    while any(Path(f"/proc/self/task/{number}").exists() for number in ids):
        time.sleep(0.01)


def application(environ, start_response):
    agent.converse()
    start_response("200 OK", [])
    return [b"done"]
