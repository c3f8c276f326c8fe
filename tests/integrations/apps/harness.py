"""Runs one file of this folder under the hook: `python harness.py FILE`.

Each line of input names a function of that file and its arguments, and gets one line back. A
framework takes seconds to import, so one process serves all of its tests.
"""

import asyncio
import inspect
import json
import sys
import traceback
from importlib import import_module

import prefixwatch

MODEL = "claude-fable-5-2"


def lookup(query: str) -> str:
    """Looks something up."""
    return f"{query}: " + "A line of the result.\n" * lookup.lines


def questions(count, lines=20):
    """Each is answered with a call to `lookup`, whose result has this many lines."""
    lookup.lines = lines
    return [f"Tell me about topic {number}." for number in range(count)]


def printed(fix, callee, **names):
    """The arguments that a printed fix gives to `callee`, or none before there is a fix."""
    if not fix:
        return {}
    [code] = [code for code in fix.split("`")[1::2] if code.startswith(f"{callee}(...,")]
    return eval(code.replace(f"{callee}(...,", "dict(", 1), names)


def stay_on_this_machine(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and type(arguments[1]) is tuple):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise OSError(f"a test may not reach {host}")


def main(module_name):
    sys.addaudithook(stay_on_this_machine)
    answers, sys.stdout = sys.stdout, sys.stderr
    prefixwatch.instrument()
    module = import_module(module_name)
    for line in sys.stdin:
        order, answer = json.loads(line), {}
        prefixwatch.instrument(**order["options"])
        try:
            result = getattr(module, order["function"])(**order["arguments"])
            answer["result"] = asyncio.run(result) if inspect.iscoroutine(result) else result
        except Exception:
            answer["error"] = traceback.format_exc()
        prefixwatch.flush(60)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
