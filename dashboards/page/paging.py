"""Sorts a list and cuts it into pages. No row is left out without the reader being told."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from prefixwatch.core.errors import BadRequest
from prefixwatch.dashboards.page.selection import Selection

T = TypeVar("T")
PAGE_SIZE = 25


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: Sequence[T]
    total: int
    number: int
    size: int = PAGE_SIZE
    parameter: str = "page"

    @property
    def last(self) -> int:
        return last_page(self.total, self.size)

    @property
    def skipped(self) -> int:
        return (self.number - 1) * self.size


def page_of(
    rows: Sequence[T],
    selection: Selection,
    size: int = PAGE_SIZE,
    parameter: str = "page",
    default: int = 1,
) -> Page[T]:
    """A page past the end gives the last one, since a list may have shrunk."""
    number = min(page_number(selection, parameter, default), last_page(len(rows), size))
    return Page(rows[(number - 1) * size : number * size], len(rows), number, size, parameter)


def page_number(selection: Selection, parameter: str = "page", default: int = 1) -> int:
    text = selection.given.get(parameter, str(default))
    if not (text.isascii() and text.isdecimal() and len(text) < 8 and int(text) > 0):
        raise BadRequest(f"{parameter} should be a number from 1.")
    return int(text)


def last_page(total: int, size: int = PAGE_SIZE) -> int:
    return max(-(-total // size), 1)


def sort_by(
    rows: Sequence[T], selection: Selection, orders: Mapping[str, Callable[[T], Any]]
) -> tuple[list[T], str]:
    """In the order that `sort` names, and that name. The first of `orders` is the default."""
    name = choice(selection, "sort", orders)
    return sorted(rows, key=orders[name]), name


def choice(selection: Selection, parameter: str, options: Collection[str]) -> str:
    """The parameter's value, which must be one of the options. The first is the default."""
    value = selection.given.get(parameter, next(iter(options)))
    if value not in options:
        raise BadRequest(f"{parameter} should be one of: {', '.join(options)}.")
    return value
