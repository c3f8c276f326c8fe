"""Replaces methods and functions of other libraries, in a way that can be undone."""

from collections.abc import Callable
from functools import wraps
from typing import Any

Method = Callable[..., Any]


class Patches:
    def __init__(self) -> None:
        self._applied: dict[tuple[object, str], tuple[Method | None, Method]] = {}

    def wrap(self, owner: object, name: str, wrapper: Callable[[Method], Method]) -> None:
        if (owner, name) not in self._applied:
            original = getattr(owner, name)
            replacement = wraps(original)(wrapper(original))
            self._applied[owner, name] = vars(owner).get(name), replacement
            setattr(owner, name, replacement)

    def undo(self) -> None:
        """A wrapper that someone has since wrapped stays, and passes calls straight through."""
        for (owner, name), (original, replacement) in list(self._applied.items()):
            if vars(owner).get(name) is replacement:
                if original is None:
                    delattr(owner, name)  # the class had only inherited it
                else:
                    setattr(owner, name, original)
                del self._applied[owner, name]
