"""Recognizes the hosts on which spans cannot be left to background threads."""

import os
import sys

from prefixwatch.core import settings

# AWS Lambda, with Vercel and Netlify on top of it; then Cloud Run and Cloud Functions.
_FREEZING = ("AWS_LAMBDA_FUNCTION_NAME", "K_SERVICE")


def ends_without_warning() -> bool:
    """Whether the process may be frozen or killed as soon as a call's work is done."""
    if (setting := settings.switch("WAIT")) is not None:
        return setting
    # Before 2.0.27, uWSGI by default lets no thread run between two requests.
    if not getattr(sys.modules.get("uwsgi"), "has_threads", True):
        return True
    # A daemonic process, such as a worker of a Pool or of Celery, is killed by its parent.
    processes = sys.modules.get("multiprocessing.process")
    return bool(processes and processes.current_process().daemon) or any(
        name in os.environ for name in _FREEZING
    )


def forks_unannounced() -> bool:
    """Whether this is the process in which uWSGI loads the application and then forks workers.

    It forks in C, without telling Python. If another thread holds the GIL at that moment, or waits
    for it, the worker hangs for good. So this process must have no thread of ours.
    """
    uwsgi = sys.modules.get("uwsgi")
    if uwsgi is None or not hasattr(uwsgi, "worker_id"):
        return False
    # Mules and spoolers are not workers either. Without --master, the master's id is given as 0.
    return bool(uwsgi.worker_id() == 0 and uwsgi.masterpid() in (0, os.getpid()))
