"""Keeps the libraries patched for as long as some observer wants their calls."""

import threading
from functools import cache
from importlib.util import find_spec
from types import ModuleType

from wrapt import register_post_import_hook

from prefixwatch.collector.hook import boto
from prefixwatch.collector.hook.attempt import Observer, observers
from prefixwatch.collector.hook.patch import Patches
from prefixwatch.collector.log import log

SUPPORTED_MAJORS = ("1", "2")

_patches = Patches()
_lock = threading.RLock()


def attach(observer: Observer) -> None:
    """From now on, `observer` gets every finished call. Nothing is exported on its account."""
    with _lock:
        observers.append(observer)
        if len(observers) == 1:
            _patch_anthropic()
            register_post_import_hook(_patch_boto, "botocore.endpoint")


def detach(observer: Observer) -> None:
    with _lock:
        observers.remove(observer)
        if not observers:
            _patches.undo()


def _patch_boto(module: ModuleType) -> None:
    if observers:
        boto.patch(_patches, module)


def _patch_anthropic() -> None:
    if find_spec("anthropic") is None:
        _note_missing_sdk()
        return
    import anthropic

    version = getattr(anthropic, "__version__", "unknown")
    if version.partition(".")[0] in SUPPORTED_MAJORS:
        try:
            from prefixwatch.collector.hook import anthropic_sdk

            anthropic_sdk.patch(_patches)
        except (ImportError, AttributeError):
            pass
        else:
            return
    log.warning(
        "prefixwatch does not support anthropic %s, so its calls are not watched. It supports "
        "1.x and 2.x: install one of those, upgrade prefixwatch, or use `prefixwatch proxy`.",
        version,
    )


@cache
def _note_missing_sdk() -> None:
    if find_spec("botocore") is None:
        log.warning("prefixwatch has nothing to watch: neither anthropic nor boto3 is installed.")
