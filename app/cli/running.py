"""What the commands that run until they are stopped share.

They import their servers only as they start, so that `--help` does not wait for them.
"""

import logging
import signal
import time
from collections.abc import Callable

from prefixwatch.cli.options import Function, setting

log = logging.getLogger(__name__)


def listen_option(port: int) -> Callable[[Function], Function]:
    return setting(
        "--listen", "address", metavar="HOST:PORT", default=f"127.0.0.1:{port}", show_default=True
    )


def wait_until_stopped(url: str, doing: str) -> None:
    """By SIGTERM or Ctrl-C. Call it from the main thread, after chDB has started."""
    caught: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: caught.append(number))
    log.info("Listening on %s, %s", url, doing)
    # It polls, because a signal that another thread receives does not wake this one.
    while not caught:
        time.sleep(0.1)
    log.info("Finishing what is under way")
