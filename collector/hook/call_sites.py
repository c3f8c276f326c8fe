"""Says which code made a call: the application's line, the framework, and the frames between.

Frameworks run a model in a task or a pool's thread of its own, whose stack ends before it reaches
the application. So each new task and each job of a thread pool notes the frames that started it.
No source text, argument or absolute path is kept.
"""

import re
import sys
from contextlib import suppress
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
_COMPONENT = re.compile(r"\w*(?:Middleware|ConversationManager|Summarizer|Memory)(?=\.)")

_run_job: CodeType | None = None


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
            return _joined(entries, in_application, task)
        if code is _run_job:
            return _joined(entries, in_application, frame.f_locals.get("self"))
        frame = frame.f_back
    return entries


def _joined(entries: list[str], in_application: bool, started: object) -> list[str]:
    for entry in getattr(started, _STARTED_BY, ()):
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
