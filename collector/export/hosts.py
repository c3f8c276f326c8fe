"""Recognizes the hosts that give a process no chance to send its last spans."""

import os
import sys

from prefixwatch.core import settings

# AWS Lambda, with Vercel and Netlify on top of it; then Cloud Run and Cloud Functions.
_FREEZING = ("AWS_LAMBDA_FUNCTION_NAME", "K_SERVICE")


def ends_without_warning() -> bool:
    """Whether the process may be frozen or killed as soon as a call's work is done."""
    if (setting := settings.switch("WAIT")) is not None:
        return setting
    # A daemonic process, such as a worker of a Pool or of Celery, is killed by its parent.
    processes = sys.modules.get("multiprocessing.process")
    return bool(processes and processes.current_process().daemon) or any(
        name in os.environ for name in _FREEZING
    )
