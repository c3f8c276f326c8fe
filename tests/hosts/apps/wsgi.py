"""For gunicorn and uWSGI. With WARM_UP set, it also calls Claude as it is loaded."""

import os

import agent

if os.environ.get("INSTRUMENT"):
    import prefixwatch

    prefixwatch.instrument()
if os.environ.get("WARM_UP"):
    agent.converse()


def application(environ, start_response):
    agent.converse()
    start_response("200 OK", [])
    return [b"done"]
