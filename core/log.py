"""How prefixwatch's own processes log."""

import logging


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("prefixwatch").setLevel(logging.INFO)
