"""Keeps the libraries patched for as long as some observer wants their calls.

A library is patched when the application imports it, so watching imports none of them.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType

from wrapt import register_post_import_hook

from prefixwatch.collector.hook import anthropic_sdk, boto, call_sites, httpx_clients
from prefixwatch.collector.hook.attempt import Observer, observers
from prefixwatch.collector.hook.patch import Patches
from prefixwatch.collector.log import log

_PATCHERS: dict[str, Callable[[Patches, ModuleType], None]] = {
    "httpx": httpx_clients.patch,
    "httpx2": httpx_clients.patch,
    "botocore.endpoint": boto.patch,
    "aiobotocore.endpoint": boto.patch_async,
    "botocore.auth": boto.patch_signer,
    "botocore.crt.auth": boto.patch_signer,
    "anthropic._base_client": anthropic_sdk.patch,
    "asyncio.base_events": call_sites.patch_asyncio,
    "uvloop": call_sites.patch_uvloop,
    "concurrent.futures.thread": call_sites.patch_thread_pool,
    "threading": call_sites.patch_threading,
    "anyio.to_thread": call_sites.patch_anyio,
}

_patches = Patches()
_patched: set[str] = set()
_lock = threading.RLock()


def attach(observer: Observer) -> None:
    """From now on, `observer` gets every finished call. Nothing is exported on its account."""
    with _lock:
        observers.append(observer)
        if len(observers) == 1:
            _await_imports()
            for name in _PATCHERS.keys() & sys.modules.keys():
                _patch(name, sys.modules[name])


def detach(observer: Observer) -> None:
    with _lock:
        observers.remove(observer)
        if not observers:
            _patches.undo()
            _patched.clear()


def is_patched(module: str) -> bool:
    return module in _patched


@cache
def _await_imports() -> None:
    for name in _PATCHERS.keys() - sys.modules.keys():
        register_post_import_hook(partial(_patch, name), name)


def _patch(name: str, module: ModuleType | None) -> None:
    if not observers or module is None:
        return
    try:
        _PATCHERS[name](_patches, module)
        _patched.add(name)
    except AttributeError:
        log.warning(
            "prefixwatch does not know this version of %s, and may miss its calls. "
            "`prefixwatch doctor` says which clients are watched.",
            name.partition(".")[0],
        )
