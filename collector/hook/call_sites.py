"""Says which code made a call: the application's line, the framework, and the frames between.

Frameworks run a model in a task or a thread of its own, whose stack ends before it reaches the
application. So each new task, and each job given to a thread, notes the frames that started it.
No source text, argument or absolute path is kept.
"""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any

from prefixwatch.collector.call import Call
from prefixwatch.collector.frameworks import FRAMEWORKS
from prefixwatch.collector.hook.patch import Method, Patches
from prefixwatch.collector.hook.source_files import known, source_file
from prefixwatch.collector.log import contained
from prefixwatch.core.frames import is_application

MAX_FRAMES = 16
MAX_CHARACTERS = 200

_STARTED_BY = "_prefixwatch_started_by"
# The parts of a framework that may change a history, by the names of their classes.
_COMPONENT = re.compile(r"\w*(?:Middleware|(?:Conversation|Context)Manager|Summarizer)(?=\.)")

# The first frame of a pool's job, and of a thread. In each, `self` has noted who started it.
_run_job: CodeType | None = None
_run_thread: CodeType | None = None
# anyio has a pool of its own, and copies the caller's context to it.
_sent_to_thread: ContextVar[list[str] | None] = ContextVar("prefixwatch.frames", default=None)


def describe(call: Call) -> None:
    call.frames = frames = tuple(
        entry[:MAX_CHARACTERS].encode(errors="replace").decode()
        for entry in _notable(sys._getframe(1))
    )
    call.call_site = next(filter(is_application, frames), "")
    on_stack = {entry.partition(" ")[0] for entry in frames if not is_application(entry)}
    call.framework = next((_with_version(*x[:2]) for x in FRAMEWORKS if x.name in on_stack), "")


def patch_asyncio(patches: Patches, base_events: ModuleType) -> None:
    patches.wrap(base_events.BaseEventLoop, "create_task", _note_task)


def patch_uvloop(patches: Patches, uvloop: ModuleType) -> None:
    patches.wrap(uvloop.Loop, "create_task", _note_task)


def patch_thread_pool(patches: Patches, thread: ModuleType) -> None:
    global _run_job
    _run_job = thread._WorkItem.run.__code__
    patches.wrap(thread._WorkItem, "__init__", _note_job)


def patch_threading(patches: Patches, threading: ModuleType) -> None:
    global _run_thread
    _run_thread = threading.Thread._bootstrap_inner.__code__
    patches.wrap(threading.Thread, "start", _note_thread)


def patch_anyio(patches: Patches, to_thread: ModuleType) -> None:
    patches.wrap(to_thread, "run_sync", _note_anyio_job)


def _note_task(create_task: Method) -> Method:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        task = create_task(*args, **kwargs)
        with contained:
            setattr(task, _STARTED_BY, _notable(sys._getframe(1)))
        return task

    return wrapper


def _note_job(initialize: Method) -> Method:
    def wrapper(job: Any, *args: Any, **kwargs: Any) -> None:
        initialize(job, *args, **kwargs)
        with contained:
            setattr(job, _STARTED_BY, _notable(sys._getframe(1)))

    return wrapper


def _note_thread(start: Method) -> Method:
    def wrapper(thread: Any) -> Any:
        with contained:
            # Any other thread may be a worker that goes on to serve many callers.
            frames = _notable(sys._getframe(1))
            if frames and not is_application(frames[0]):
                setattr(thread, _STARTED_BY, frames)
        return start(thread)

    return wrapper


def _note_anyio_job(run_sync: Method) -> Method:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with contained:
            _sent_to_thread.set(_notable(sys._getframe()))
        try:
            return await run_sync(*args, **kwargs)
        finally:
            _sent_to_thread.set(None)

    return wrapper


def _notable(frame: FrameType | None) -> list[str]:
    """From `frame` outwards, in the form that `core.frames` describes."""
    task = _current_task()
    # Below a task's first frame lies the event loop, which says nothing of who wanted the call.
    first_of_task = task and getattr(task.get_coro(), "cr_frame", None)
    entries: list[str] = []
    in_application = False
    while frame is not None and len(entries) < MAX_FRAMES:
        code = frame.f_code
        path, framework = known.get(code.co_filename) or source_file(
            code.co_filename, frame.f_globals
        )
        if path and not in_application:
            entries.append(f"{path}:{frame.f_lineno} in {code.co_qualname}")
            in_application = True
        elif framework:
            entry = _framework_entry(framework, code.co_qualname)
            if in_application or entry not in entries:
                entries.append(entry)
                in_application = False
        if frame is first_of_task:
            return _joined(entries, in_application, getattr(task, _STARTED_BY, ()))
        if code is _run_job or code is _run_thread:
            outer = getattr(frame.f_locals.get("self"), _STARTED_BY, ())
            if code is _run_thread and (sent := _sent_to_thread.get()) is not None:
                outer = sent
            return _joined(entries, in_application, outer)
        frame = frame.f_back
    return entries


def _joined(entries: list[str], in_application: bool, outer: Iterable[str]) -> list[str]:
    for entry in outer:
        if is_application(entry):
            is_new = not in_application
        else:
            is_new = in_application or entry not in entries
        if is_new and len(entries) < MAX_FRAMES:
            entries.append(entry)
            in_application = is_application(entry)
    return entries


def _current_task() -> Any:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio and asyncio._get_running_loop()
    return asyncio.current_task(loop) if asyncio and loop else None


@lru_cache(maxsize=4096)
def _framework_entry(framework: str, function: str) -> str:
    component = _COMPONENT.match(function)
    return f"{framework} {component[0]}" if component else framework


@cache
def _with_version(name: str, distribution: str) -> str:
    from importlib.metadata import PackageNotFoundError, version  # slow to import

    with suppress(PackageNotFoundError):
        return f"{name} {version(distribution)}"
    return name
