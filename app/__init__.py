"""Names the edit behind each Claude thinking mismatch and prices each prompt-cache miss."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefixwatch.collector.hook.instrument import flush, instrument, uninstrument
    from prefixwatch.collector.hook.tags import tags
    from prefixwatch.reporting.frames import report_frames
    from prefixwatch.testing.watch import HistoryError, HistoryWarning, check_history

__all__ = [
    "HistoryError",
    "HistoryWarning",
    "check_history",
    "flush",
    "instrument",
    "report_frames",
    "tags",
    "uninstrument",
]

# Each name's module is imported on first use, so that `import prefixwatch` costs nothing.
_MODULES = {
    "HistoryError": "testing.watch",
    "HistoryWarning": "testing.watch",
    "check_history": "testing.watch",
    "flush": "collector.hook.instrument",
    "instrument": "collector.hook.instrument",
    "report_frames": "reporting.frames",
    "tags": "collector.hook.tags",
    "uninstrument": "collector.hook.instrument",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value
