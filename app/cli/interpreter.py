"""Settings of the whole interpreter, which only an entry point may change."""

import gc
import sys


def tune_for_the_pipeline() -> None:
    """Call it once the pipeline's modules are imported."""
    # While the analysis runs, each read and write of the other threads waits this long for the
    # GIL. At Python's usual 5 ms they would do little else.
    sys.setswitchinterval(0.0005)
    # What is loaded by now stays, and a batch keeps many objects alive but makes no cycles. So
    # the collector would search both in vain.
    gc.freeze()
    gc.set_threshold(200_000)
