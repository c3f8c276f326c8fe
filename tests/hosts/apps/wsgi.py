"""For gunicorn and uWSGI. While it loads, it has WARM_UP conversations, all but one at once."""

import os
from concurrent.futures import ThreadPoolExecutor

import agent

if os.environ.get("INSTRUMENT"):
    import prefixwatch

    prefixwatch.instrument()
if count := int(os.environ.get("WARM_UP", 0)):
    agent.converse()
    with ThreadPoolExecutor(count) as callers:
        list(callers.map(lambda _: agent.converse(), range(count - 1)))


def application(environ, start_response):
    agent.converse()
    start_response("200 OK", [])
    return [b"done"]
