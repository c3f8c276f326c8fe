"""Builds and exports spans in a child process.

On a thread, that work would take the interpreter's lock at each of the proxy's reads and writes,
and delay every open stream whenever several calls end together.
"""

import pickle
import signal
import subprocess
import sys
from contextlib import closing, suppress

from prefixwatch.collector.call import Call
from prefixwatch.collector.export.exporter import Exporter
from prefixwatch.collector.log import log
from prefixwatch.core.log import log_to_stderr


class ExportProcess:
    """Configured from the environment. For one thread, which waits while the child is busy."""

    def __init__(self) -> None:
        self._start()

    def submit(self, call: Call) -> None:
        message = pickle.dumps(call)
        try:
            self._send(message)
        except (OSError, ValueError):  # the pipe is still closed if the last start failed
            self.close()
            log.warning("The process that exports spans died with those it held. Starting another")
            self._start()
            self._send(message)

    def close(self) -> None:
        """Returns once the child has exported what it can."""
        with suppress(OSError):
            self._pipe.close()
        self._child.wait()

    def _start(self) -> None:
        # In a session of its own, so that Ctrl-C reaches only the proxy.
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, start_new_session=True
        )
        assert self._child.stdin
        self._pipe = self._child.stdin

    def _send(self, message: bytes) -> None:
        self._pipe.write(message)
        self._pipe.flush()


def _export() -> None:
    """Until its input ends, however the proxy does. A supervisor may signal both at once."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    log_to_stderr()
    with closing(Exporter()) as exporter, suppress(EOFError, pickle.UnpicklingError):
        while True:
            exporter.submit(pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    _export()
